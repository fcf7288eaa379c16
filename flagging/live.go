package flagging

import (
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	reserveBytes = 64 << 20 // on disk; about an hour of a lossy night of all LOFAR
	reserveShare = 8        // a reserve takes at most one part in so many of the free space

	// lastSegmentBytes is how far a segment grows while the disk has no room for the next one's reserve.
	lastSegmentBytes = maxSegmentBytes * 3 / 4

	// noteBytes is kept beyond backlogBytes. A dropped block reads as unknown, but a dropped loss would go unseen.
	noteBytes = 16 << 20

	retryEvery = time.Second
	closeLimit = 15 * time.Second
)

// CreateLive is Create for a run that must neither wait for the disk nor end with it. The writer reserves room on
// the disk, and tries a failed write again until it is closed. Meanwhile records wait in memory, and those that do
// not fit are dropped. Only Close reports a failure of the disk.
func CreateLive(dir string, run Run) (*Writer, error) {
	return start(&segments{dir: dir, create: createReserved, maxBytes: segmentBytes}, run, true)
}

// Trouble says why a live ledger's records are not reaching its disk, or is nil.
func (w *Writer) Trouble() error {
	if w.patience == nil {
		return nil
	}
	if err := w.patience.trouble.Load(); err != nil {
		return *err
	}
	return nil
}

// keeps reports whether a live ledger has room for a row, and counts those that it has not. It needs the lock.
func (w *Writer) keeps(r *row) bool {
	switch {
	case w.patience == nil, w.backlog < backlogBytes, r.kind != kindBlock && w.backlog < backlogBytes+noteBytes:
		return true
	case r.kind == kindBlock:
		w.droppedBlocks++
	default:
		w.droppedNotes++
	}
	return false
}

// confess queues an event for the rows that were dropped. It needs the lock.
func (w *Writer) confess() {
	if w.droppedBlocks+w.droppedNotes == 0 {
		return
	}
	e := Event{Time: time.Now().UTC(), Kind: "ledger_overflow", Station: -1, Lane: -1, Message: fmt.Sprintf(
		"the ledger's disk was full or stalled for too long: %d blocks read as unknown, and %d other records are lost",
		w.droppedBlocks, w.droppedNotes)}
	if r, err := note(kindEvent, e.Time, e); err == nil {
		w.notes, w.droppedBlocks, w.droppedNotes = append(w.notes, r), 0, 0
	}
}

// patience repeats what fails, until the ledger closes.
type patience struct {
	closing chan struct{}
	trouble atomic.Pointer[error]
	syncErr error // the first; the background goroutine's own
}

// bePatient makes all further work on the files wait for a full disk.
func bePatient(out *segments) *patience {
	p, create := &patience{closing: make(chan struct{})}, out.create
	out.file = patientFile{out.file, p}
	out.create = func(path string) (f file, err error) {
		if err := p.insist(func() error { f, err = create(path); return err }); err != nil {
			return nil, err
		}
		return patientFile{f, p}, nil
	}
	return p
}

func (p *patience) insist(try func() error) error {
	for last := false; ; {
		err := try()
		if err == nil {
			p.trouble.Store(nil)
			return nil
		}
		if p.trouble.Store(&err); last {
			return err
		}
		select {
		case <-time.After(retryEvery):
		case <-p.closing:
			last = true
		}
	}
}

type patientFile struct {
	file
	*patience
}

// Write goes on from where a failure stopped it, so that the file is still only appended to.
func (f patientFile) Write(data []byte) (written int, err error) {
	err = f.insist(func() error {
		n, err := f.file.Write(data[written:])
		written += n
		return err
	})
	return written, err
}

// Sync keeps its error for the end. A second try would prove nothing, and the checksums show any harm.
func (f patientFile) Sync() error { return f.later(f.file.Sync()) }

func (f patientFile) Close() error { return f.later(f.file.Close()) }

func (f patientFile) later(err error) error {
	if f.syncErr == nil {
		f.syncErr = err
	}
	return nil
}

func (f patientFile) cramped() bool { return cramped(f.file) }

// cramped reports whether a full segment should go on, rather than give up its reserve.
func cramped(f file) bool {
	c, ok := f.(interface{ cramped() bool })
	return ok && c.cramped()
}

// reservedFile holds blocks of the disk beyond its end. They are the file's own, unlike those of a spare file, which
// another writer could take as soon as it is given up. Where the file system cannot do this, it has no reserve.
type reservedFile struct {
	*os.File
	size, reserved int64
}

func createReserved(path string) (file, error) {
	f, err := createExclusive(path)
	if err != nil {
		return nil, err
	}
	r := &reservedFile{File: f}
	r.reserve()
	return r, nil
}

// affordable is the reserve that the disk can spare now.
func (f *reservedFile) affordable() int64 {
	var disk unix.Statfs_t
	if unix.Fstatfs(int(f.Fd()), &disk) != nil {
		return 0
	}
	return int64(min(disk.Bavail*uint64(disk.Bsize)/reserveShare, reserveBytes))
}

func (f *reservedFile) reserve() {
	end := f.size + f.affordable()
	from := max(f.size, f.reserved)
	if end > from && unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_KEEP_SIZE, from, end-from) == nil {
		f.reserved = end
	}
}

func (f *reservedFile) Write(data []byte) (int, error) {
	n, err := f.File.Write(data)
	if f.size += int64(n); f.reserved-f.size < reserveBytes*3/4 {
		f.reserve()
	}
	return n, err
}

// cramped reports that a new file would have much less in reserve than this one.
func (f *reservedFile) cramped() bool { return f.affordable() < (f.reserved-f.size)/2 }

// Close gives the reserve back.
func (f *reservedFile) Close() error {
	var err error
	if f.reserved > f.size {
		err = f.Truncate(f.size)
	}
	return errors.Join(err, f.File.Close())
}

// await waits until the background goroutine has ended. A live ledger gives up on a disk that hangs.
func (w *Writer) await() error {
	if w.patience == nil {
		<-w.done
		return w.err
	}
	select {
	case <-w.done:
		if w.err == nil && w.patience.syncErr != nil {
			return fmt.Errorf("the ledger in %s may not all be on its disk: %w", w.out.dir, w.patience.syncErr)
		}
		return w.err
	case <-time.After(closeLimit):
		return fmt.Errorf("the ledger in %s is unfinished, as its disk does not answer", w.out.dir)
	}
}
