package flagging

// Sync waits until all that was recorded before it is on disk. A writer from [CreateLive] may still be holding
// records for a disk that is full.
func (w *Writer) Sync() error {
	// The channel holds one request. The third gets in when the round of writing that the first began has ended.
	for range 3 {
		select {
		case w.wake <- struct{}{}:
		case <-w.done:
		}
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.err
}
