package drilltest

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"runtime/debug"
	"strconv"
	"strings"
	"testing"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

const hogVariable = "SKYLEDGER_TEST_LEAVE_FREE"

// hog takes all but some bytes of the card, says so, and holds them until its input closes.
func hog(bytes string) {
	check := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	leave, err := strconv.Atoi(bytes)
	check(err)
	driver, err := cuda.Open()
	check(err)
	devices, err := driver.Devices()
	check(err)
	context, err := driver.NewContext(devices[0])
	check(err)
	free, _, err := context.MemoryInfo()
	check(err)
	_, err = context.Alloc(int(free) - leave)
	check(err)
	fmt.Println("held")
	_, _ = io.Copy(io.Discard, os.Stdin)
}

func leaveFree(t *testing.T, bytes int) {
	cmd := exec.Command("/proc/self/exe")
	cmd.Env, cmd.Stderr = append(os.Environ(), fmt.Sprint(hogVariable, "=", bytes)), os.Stderr
	in, err := cmd.StdinPipe()
	must(t, err)
	out, err := cmd.StdoutPipe()
	must(t, err)
	must(t, cmd.Start())
	t.Cleanup(func() { _, _ = in.Close(), cmd.Wait() })
	_, err = bufio.NewReader(out).ReadString('\n')
	must(t, err)
}

func residentBytes(t *testing.T) int {
	debug.FreeOSMemory()
	statm, err := os.ReadFile("/proc/self/statm")
	must(t, err)
	pages, err := strconv.Atoi(strings.Fields(string(statm))[1])
	must(t, err)
	return pages * os.Getpagesize()
}

func TestCUDAAdaptsToAFullCardOrRefusesWithFigures(t *testing.T) {
	cardMemory(t)
	path := night(t, 12, 122, 6200)
	clean, roomy, err := tryReplay(t, path, nil, "backend=cuda")
	must(t, err)

	t.Run("adapts", func(t *testing.T) {
		leaveFree(t, 1000<<20) // a context takes half of that
		out, tight, err := tryReplay(t, path, map[int64][]kernels.Drill{1: {kernels.DrillTrap}}, "backend=cuda")
		must(t, err)
		if tight.Backend != "cuda" || tight.Batch >= roomy.Batch {
			t.Errorf("ran as %+v, and with room as %+v", tight, roomy)
		}
		t.Logf("batches of %d, down from %d", tight.Batch, roomy.Batch)
		sameProducts(t, clean, out)
	})
	for _, free := range []int{750 << 20, 100 << 20} { // too little for the plan, and for a context
		t.Run(fmt.Sprint("refuses with ", free>>20, " MiB"), func(t *testing.T) {
			leaveFree(t, free)
			_, _, err := tryReplay(t, path, nil, "backend=auto")
			if err == nil || !strings.Contains(err.Error(), "OUT_OF_MEMORY") || !strings.Contains(err.Error(), "bytes") {
				t.Errorf("error: %v", err)
			}
			t.Log(err)
		})
	}
}
