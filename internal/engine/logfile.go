package engine

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"sync"
	"time"
)

const (
	logBacklogBytes = 4 << 20
	logCloseLimit   = 5 * time.Second
)

// lateFile keeps the log until the run has a folder, so that a run which cannot start leaves nothing behind.
// It reports no write errors: a full disk is for the ledger and the products to tell of.
type lateFile struct {
	mutex sync.Mutex
	early bytes.Buffer
	file  *queuedFile
}

func (l *lateFile) Write(line []byte) (int, error) {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	if l.file == nil {
		return l.early.Write(line)
	}
	l.file.add(line)
	return len(line), nil
}

func (l *lateFile) open(path string, flag int) error {
	l.mutex.Lock()
	defer l.mutex.Unlock()
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|flag, 0o666) //nolint:gosec // the umask decides
	if err != nil {
		return err
	}
	_, err = l.early.WriteTo(file)
	l.file = newQueuedFile(file)
	return err
}

// queuedFile writes lines in the background, and drops those that do not fit, so that a stalled disk holds up no
// stage that logs.
type queuedFile struct {
	mutex   sync.Mutex
	work    sync.Cond
	backlog []byte
	closing bool
	closed  chan error
}

func newQueuedFile(file io.WriteCloser) *queuedFile {
	q := &queuedFile{closed: make(chan error, 1)}
	q.work.L = &q.mutex
	go func() {
		for lines := q.take(); lines != nil; lines = q.take() {
			_, _ = file.Write(lines)
		}
		q.closed <- file.Close()
		close(q.closed)
	}()
	return q
}

func (q *queuedFile) add(line []byte) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	if len(q.backlog) < logBacklogBytes && !q.closing {
		q.backlog = append(q.backlog, line...)
		q.work.Signal()
	}
}

// take waits for lines, and is nil at the end.
func (q *queuedFile) take() (lines []byte) {
	q.mutex.Lock()
	defer q.mutex.Unlock()
	for q.backlog == nil && !q.closing {
		q.work.Wait()
	}
	lines, q.backlog = q.backlog, nil
	return lines
}

// Close writes what is queued. A nil file has nothing to close.
func (q *queuedFile) Close() error {
	if q == nil {
		return nil
	}
	q.mutex.Lock()
	q.closing = true
	q.work.Signal()
	q.mutex.Unlock()
	select {
	case err := <-q.closed:
		return err
	case <-time.After(logCloseLimit):
		return fmt.Errorf("the log's disk did not answer within %v", logCloseLimit)
	}
}
