// Package faulttest runs whole replays, with real worker processes, on a driver that fails on demand.
package faulttest

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/internal/backends"
	"github.com/skyledger/skyledger/internal/fakecuda"
	"github.com/skyledger/skyledger/internal/randomblock"
	"github.com/skyledger/skyledger/internal/worker"
	"github.com/skyledger/skyledger/kernels"
	"github.com/skyledger/skyledger/kernels/cpu"
	"github.com/skyledger/skyledger/kernels/device"
)

// cardsVariable names a folder with a file for each card. A run's device number picks one, so runs can overlap.
const cardsVariable = "SKYLEDGER_TEST_CARDS"

func TestMain(m *testing.M) {
	if worker.Invoked() {
		if err := worker.Serve(opener()); err != nil {
			panic(err)
		}
		return
	}
	dir, err := os.MkdirTemp("", "cards")
	if err = errors.Join(err, os.Setenv(cardsVariable, dir)); err != nil {
		panic(err)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

func cardFile(number int) string {
	return filepath.Join(os.Getenv(cardsVariable), strconv.Itoa(number))
}

// card says how a fake card behaves.
type card struct {
	Code  cuda.Result
	Call  int    // of each worker, that fails with Code
	Named string // or the calls of this name
	Once  string // if set, only the worker that creates this file fails

	Tally     string // gets a byte for each call
	FreeBytes int
	Exclusive string
	BlockTime time.Duration
}

const compilerLog = "ptxas fatal: Unsupported .version 9.9"

func (c card) fail(n int, call string) cuda.Result {
	if c.Tally != "" {
		_ = os.WriteFile(c.Tally, make([]byte, n), 0o600) // the test finds it missing
	}
	if n != c.Call && call != c.Named || c.Once != "" && !createNew(c.Once, nil) {
		return cuda.Success
	}
	return c.Code
}

func createNew(path string, content []byte) bool {
	file, err := os.OpenFile(path, os.O_CREATE|os.O_EXCL|os.O_WRONLY, 0o600)
	if err != nil {
		return false
	}
	_, err = file.Write(content)
	return errors.Join(err, file.Close()) == nil
}

func opener() worker.Opener {
	var fake *fakecuda.Driver // outlives contexts, as its poison must
	var c card
	processor := backends.Opener(nil)
	return func(setup worker.Setup, memory []byte) (worker.Device, error) {
		if setup.Backend != "cuda" {
			return processor(setup, memory)
		}
		if fake == nil {
			text, err := os.ReadFile(cardFile(setup.Device))
			if err = cmp.Or(err, json.Unmarshal(text, &c)); err != nil {
				return nil, err
			}
			fake = fakecuda.New(fakecuda.Options{FreeBytes: c.FreeBytes, ExclusiveLock: c.Exclusive, Fail: c.fail,
				CompilerLog: compilerLog})
		}
		driver, err := cuda.New(fake.Call)
		if err != nil {
			return nil, device.Classify(err)
		}
		opened, err := device.OpenCard(driver, device.Options{Portable: setup.Portable, Memory: memory})
		if err != nil {
			return nil, err
		}
		d := twinCard{opened, c.BlockTime}
		if err := backends.SelfTest(d, setup.Plan, backends.CPUTolerance); err != nil {
			_ = d.Close() // the first error is the cause
			return nil, fmt.Errorf("in the self-test: %w", err)
		}
		return d, nil
	}
}

// twinCard is the real CUDA backend on the fake driver, with the CPU's results for each block that it confirms.
type twinCard struct {
	*device.Card
	blockTime time.Duration
}

func (c twinCard) Open(plan *kernels.Plan, maxBatch int) (kernels.Backend, error) {
	onCard, err := c.Card.Open(plan, maxBatch)
	if err != nil {
		return nil, err
	}
	onCPU, err := cpu.Open(plan, cpu.Options{Threads: 1})
	return &twin{Backend: onCard, cpu: onCPU, blockTime: c.blockTime}, err
}

type twin struct {
	kernels.Backend
	cpu       kernels.Backend
	blockTime time.Duration
	queue     []*kernels.Block
}

func (t *twin) Submit(block *kernels.Block) error {
	randomblock.Poison(block)
	t.queue = append(t.queue, block)
	return t.Backend.Submit(block)
}

func (t *twin) Wait() error {
	if err := t.Backend.Wait(); err != nil {
		return err
	}
	time.Sleep(t.blockTime)
	_, err := t.cpu.Trace(t.queue[0])
	t.queue = t.queue[1:]
	return err
}

func (t *twin) Trace(block *kernels.Block) ([]kernels.Timing, error) {
	randomblock.Poison(block)
	if _, err := t.Backend.Trace(block); err != nil {
		return nil, err
	}
	return t.cpu.Trace(block)
}

func (t *twin) Close() error { return errors.Join(t.Backend.Close(), t.cpu.Close()) }
