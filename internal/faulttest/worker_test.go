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

	Dead    string // every call fails with Code while this file exists
	DiesAt  int64  // a block of this number or more makes that file, unless this is 0
	Revives bool   // the next worker to start removes it
	Hurry   string // once this file exists, BlockTime is 0. A card that has revived makes it with its first block
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

const compilerLog = "ptxas fatal: Unsupported .version 9.9"

func (c card) fail(n int, call string) cuda.Result {
	if c.Tally != "" {
		_ = os.WriteFile(c.Tally, make([]byte, n), 0o600) // the test finds it missing
	}
	if exists(c.Dead) {
		return c.Code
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
		if setup.Census {
			return backends.Opener(allCards)(setup, memory)
		}
		if fake == nil {
			text, err := os.ReadFile(cardFile(setup.Device))
			if err = cmp.Or(err, json.Unmarshal(text, &c)); err != nil {
				return nil, err
			}
			if c.Revives {
				_ = os.Rename(c.Dead, c.Dead+".revived") // it may be alive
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
		d := &twinCard{Card: opened}
		if err := backends.SelfTest(d, setup.Plan, backends.CPUTolerance); err != nil {
			_ = d.Close() // the first error is the cause
			return nil, fmt.Errorf("in the self-test: %w", err)
		}
		d.script = c
		return d, nil
	}
}

// allCards is a driver that shows as many cards as have files.
func allCards() (*cuda.Driver, error) {
	fake := fakecuda.New(fakecuda.Options{})
	return cuda.New(func(name string, args ...any) cuda.Result {
		if name == "cuDeviceGet" {
			args[1] = 0
		}
		result := fake.Call(name, args...)
		if name == "cuDeviceGetCount" {
			files, _ := os.ReadDir(os.Getenv(cardsVariable)) // the test finds too few
			*args[0].(*int32) = int32(len(files))
		}
		return result
	})
}

// twinCard is the real CUDA backend on the fake driver, with the CPU's results for each block that it confirms.
type twinCard struct {
	*device.Card
	script card // empty during the self-test
}

func (c twinCard) Open(plan *kernels.Plan, maxBatch int) (kernels.Backend, error) {
	onCard, err := c.Card.Open(plan, maxBatch)
	if err != nil {
		return nil, err
	}
	onCPU, err := cpu.Open(plan, cpu.Options{Threads: 1})
	return &twin{Backend: onCard, cpu: onCPU, card: c.script}, err
}

type twin struct {
	kernels.Backend
	cpu   kernels.Backend
	card  card
	queue []*kernels.Block
}

func (t *twin) Submit(block *kernels.Block) error {
	randomblock.Poison(block)
	if c := t.card; c.DiesAt > 0 && block.Number >= c.DiesAt && createNew(c.Dead+".once", nil) {
		createNew(c.Dead, nil)
	}
	t.queue = append(t.queue, block)
	return t.Backend.Submit(block)
}

func (t *twin) Wait() error {
	if err := t.Backend.Wait(); err != nil {
		return err
	}
	if c := t.card; c.Revives && exists(c.Dead+".revived") {
		createNew(c.Hurry, nil)
	}
	if !exists(t.card.Hurry) {
		time.Sleep(t.card.BlockTime)
	}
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
