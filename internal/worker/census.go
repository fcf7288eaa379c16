package worker

import (
	"errors"
	"fmt"
	"time"

	"github.com/skyledger/skyledger/internal/shm"
)

// Census is what an Opener returns for Setup.Census. It is no device to run on.
type Census struct {
	Device
	Cards int
}

// CountCards asks a worker how many cards the driver shows, so that this process loads no CUDA.
func CountCards(patience time.Duration) (int, error) {
	arena, _, err := shm.New(1)
	if err != nil {
		return 0, err
	}
	defer arena.Close()
	replies := make(chan Reply, 3) // the answer, its death and its exit
	p, err := Start(arena, func(r Reply) { replies <- r })
	if err != nil {
		return 0, err
	}
	defer p.Kill()
	p.Send(Request{Open: &Setup{Backend: "cuda", Census: true}})
	cards := 0
	for timeout := time.After(patience); ; {
		select {
		case r := <-replies:
			switch {
			case r.Kind == Exited:
				return cards, err
			case r.Kind == Counted:
				cards = r.Cards
			case cards == 0 && err == nil:
				err = r.Fault
			}
			p.Kill()
		case <-timeout:
			return 0, errors.Join(err, fmt.Errorf("the driver did not answer in %v: look for Xid lines in the kernel's "+
				"log (dmesg)", patience))
		}
	}
}
