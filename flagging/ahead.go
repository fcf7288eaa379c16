package flagging

// batchesAhead is enough that neither goroutine waits for each batch.
const batchesAhead = 8

// decoded is a batch, with the decoder that holds its memory.
type decoded struct {
	decoder *decoder
	rows    []row
	err     error
}

// lookahead decodes a segment's batches of blocks on a second processor, while earlier ones are visited.
type lookahead struct {
	free  chan *decoder
	ready chan decoded
	quit  chan struct{}
	held  *decoder
}

func newLookahead() *lookahead {
	a := &lookahead{free: make(chan *decoder, batchesAhead)}
	for range batchesAhead {
		a.free <- &decoder{lazy: true}
	}
	return a
}

// start must be followed by stop, before the frames' memory is used again.
func (a *lookahead) start(schema []byte, frames []frame) {
	a.ready, a.quit = make(chan decoded, batchesAhead), make(chan struct{})
	go func() {
		defer close(a.ready)
		for _, f := range frames {
			if f.class != classBlocks {
				continue
			}
			select {
			case d := <-a.free:
				rows, err := d.decode(schema, f.data)
				a.ready <- decoded{d, rows, err}
			case <-a.quit:
				return
			}
		}
	}()
}

// next gives the batches in order. Each holds until the next call.
func (a *lookahead) next() decoded {
	a.release()
	batch := <-a.ready
	a.held = batch.decoder
	return batch
}

func (a *lookahead) release() {
	if a.held != nil {
		a.free <- a.held
		a.held = nil
	}
}

func (a *lookahead) stop() {
	close(a.quit)
	for batch := range a.ready {
		a.free <- batch.decoder
	}
	a.release()
}
