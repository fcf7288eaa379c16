package uvh5

import (
	"cmp"
	"io"
	"time"

	"github.com/skyledger/skyledger/internal/format/hdf5"
	"github.com/skyledger/skyledger/internal/format/resume"
	"github.com/skyledger/skyledger/internal/format/uv"
)

// switched drops writes until it has somewhere to put them.
type switched struct{ to io.WriterAt }

func (s *switched) WriteAt(p []byte, offset int64) (int, error) {
	if s.to == nil {
		return len(p), nil
	}
	return s.to.WriteAt(p, offset)
}

// Resume goes on with a file after so many integrations, each of which had a checkpoint, and cuts off later ones.
// Where things lie in a file follows from their number alone, so it goes through the motions of writing them.
func Resume(path string, h uv.Header, integrations int) (*Writer, error) {
	w, out := &Writer{path: path, header: h, checkpointed: time.Now(), unsaved: true}, &switched{}
	root, s, err := layout(h)
	if err == nil {
		w.h5, err = hdf5.NewWriter(out, root)
	}
	for i := 0; i < integrations && err == nil; i++ {
		if err = w.h5.Step(); i+1 < integrations {
			err = cmp.Or(err, w.h5.Checkpoint())
		}
	}
	if err == nil {
		w.file, err = resume.Open(path, w.h5.Bytes())
	}
	if err != nil {
		return nil, w.fail(err)
	}
	w.series, w.batch, out.to = s, make([]byte, 0, batchSize(h)), w.file
	if w.Checkpoint() != nil {
		return nil, w.Close()
	}
	return w, nil
}
