package worker

import (
	"encoding/gob"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"syscall"

	"github.com/skyledger/skyledger/internal/shm"
	"github.com/skyledger/skyledger/kernels"
)

// Device is what a worker runs backends on: a card's context, or the processor.
type Device interface {
	// Open makes a backend whose batches have at most maxBatch subbands, unless that is 0.
	Open(plan *kernels.Plan, maxBatch int) (kernels.Backend, error)
	// Drill causes a fault, which it or a later call to the backend returns.
	Drill(kernels.Drill) error
	Close() error
}

// Opener opens a device that has passed its self-test. memory is where all blocks lie.
type Opener func(setup Setup, memory []byte) (Device, error)

// Invoked reports whether this process was started as a worker. If so, main, or TestMain, must call Serve and
// exit when that returns.
func Invoked() bool { return len(os.Args) == 2 && os.Args[1] == argument }

// Serve works until the main process closes the socket.
func Serve(open Opener) error {
	// A service manager signals every process, and the main one needs us to finish its last blocks.
	signal.Ignore(syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP)
	conn, err := connect(socketFD)
	if err != nil {
		return fmt.Errorf("a worker is started by the pipeline, not by hand: %w", err)
	}
	arena, err := shm.Map(os.NewFile(memoryFD, "shared memory"))
	if err != nil {
		return err
	}
	if err := holdLifeline(os.NewFile(lifelineFD, "lifeline")); err != nil {
		return err
	}
	encoder, requests := gob.NewEncoder(conn), make(chan Request, maxUnanswered)
	s := &server{open: open, arena: arena, reply: func(r Reply) {
		_ = encoder.Encode(r) // if the main process is gone, reading fails too
	}}
	go s.run(requests) // never waited for: it may be stuck in the driver
	for decoder := gob.NewDecoder(conn); ; {
		var request Request
		if err := decoder.Decode(&request); errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		requests <- request
	}
}

// server is the one goroutine that owns the device.
type server struct {
	open  Opener
	arena *shm.Arena
	reply func(Reply)

	device   Device
	backend  kernels.Backend
	failed   bool
	inFlight []int64
}

func (s *server) run(requests <-chan Request) {
	for {
		var err error
		if len(s.inFlight) > 0 && (len(requests) == 0 || len(s.inFlight) == s.backend.Info().Depth) {
			err = s.confirm()
		} else if request := <-requests; request.Open != nil {
			err = s.reopen(*request.Open, request.Rebuild)
		} else if !s.failed {
			err = s.start(request.Job)
		}
		if err != nil {
			s.failed, s.inFlight = true, nil
			s.reply(Reply{Kind: Failed, Fault: kernels.AsFault(err)})
		}
	}
}

func (s *server) reopen(setup Setup, rebuild bool) (err error) {
	if s.backend != nil {
		rebuild = s.backend.Close() != nil || rebuild
		s.backend = nil
	}
	if s.device != nil && rebuild {
		// A context that is gone may say so, but any other error leaves copies that might still be running.
		if err := s.device.Close(); err != nil && kernels.AsFault(err).Class != kernels.ClassContext {
			return err
		}
		s.device = nil
	}
	if s.device == nil {
		if s.device, err = s.open(setup, s.arena.Memory()); err != nil {
			return err
		}
	}
	if census, ok := s.device.(Census); ok {
		s.reply(Reply{Kind: Counted, Cards: census.Cards})
		return nil
	}
	if s.backend, err = s.device.Open(setup.Plan, setup.MaxBatch); err != nil {
		return err
	}
	s.failed = false
	s.reply(Reply{Kind: Ready, Info: s.backend.Info()})
	return nil
}

func (s *server) start(job *Job) error {
	block := job.Resolve(s.arena)
	if job.Drill != "" {
		s.reply(Reply{Kind: Firing, Block: block.Number})
		if job.Drill == kernels.DrillCrash {
			return syscall.Kill(os.Getpid(), syscall.SIGKILL)
		}
		if err := s.device.Drill(job.Drill); err != nil {
			return err
		}
	}
	if !job.Trace || len(s.inFlight) > 0 {
		s.inFlight = append(s.inFlight, block.Number)
		return s.backend.Submit(block)
	}
	if _, err := s.backend.Trace(block); err != nil {
		return err
	}
	s.reply(Reply{Kind: Done, Block: block.Number})
	return nil
}

func (s *server) confirm() error {
	if err := s.backend.Wait(); err != nil {
		return err
	}
	s.reply(Reply{Kind: Done, Block: s.inFlight[0]})
	s.inFlight = s.inFlight[1:]
	return nil
}
