package doctor

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"text/tabwriter"
)

// WriteText prints the report for a person.
func (r *Report) WriteText(w io.Writer) error {
	t := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	fmt.Fprintf(t, "Host: %d threads, %s of memory available\n", r.Host.Threads, gibibytes(r.Host.AvailableBytes))
	fmt.Fprintf(t, "  CPU backend: %s\n", r.Host.Problem.or("self-test passed"))
	fmt.Fprintf(t, "Driver: %s\n", r.Driver.Problem.or("supports CUDA "+r.Driver.CUDA))
	for _, c := range r.Cards {
		if c.Name == "" && c.Problem != nil { // the driver could not even describe it
			fmt.Fprintf(t, "Card %d: %s\n", c.Number, c.Problem.or(""))
			continue
		}
		fmt.Fprintf(t, "Card %d: %s, compute capability %s, %s\n", c.Number, c.Name, c.Capability, gibibytes(c.MemoryBytes))
		fmt.Fprintf(t, "  %s\n", c.Problem.or(gibibytes(c.FreeBytes)+" free"))
		if c.Exclusive {
			fmt.Fprintln(t, "  compute mode: exclusive. With no standby worker, recovery is slower; "+
				"nvidia-smi -c DEFAULT allows one")
		} else {
			fmt.Fprintln(t, "  compute mode: not exclusive")
		}
		for _, v := range c.Variants {
			fmt.Fprintf(t, "  %s kernels: %s\n", v.Name, v.Problem.or("self-test passed"))
			for _, k := range v.Kernels {
				fmt.Fprintf(t, "    %s\t%d threads\t%d registers\t%d B stack\t%d B shared\n",
					k.Name, k.Threads, k.Registers, k.StackBytes, k.SharedBytes)
			}
		}
	}
	r.writeDevices(t)
	switch {
	case r.OK && len(r.Cards) == 0:
		fmt.Fprintln(t, "\nNo GPU was found. Every command works without one, more slowly, on the CPU backend.")
	case r.OK:
		fmt.Fprintln(t, "\nReady to observe.")
	}
	return t.Flush()
}

// writeDevices says how to use the cards of a machine that has several.
func (r *Report) writeDevices(w io.Writer) {
	if len(r.Cards) < 2 || len(r.Devices) == 0 {
		return
	}
	var numbers []string
	models := map[string]bool{}
	for _, c := range r.Cards {
		if c.Usable {
			numbers, models[c.Name] = append(numbers, strconv.Itoa(c.Number)), true
		}
	}
	fmt.Fprintf(w, "\nTo use every usable card, put this in the config: devices: [%s]\n", strings.Join(numbers, ", "))
	if len(models) > 1 {
		fmt.Fprintln(w, "The cards are of different models, so the last bits of a result may depend on which one made it.")
	}
}

func (p *Problem) or(well string) string {
	if p == nil {
		return well
	}
	return p.Name + ": " + p.Message
}

func gibibytes(bytes int64) string { return fmt.Sprintf("%.1f GiB", float64(bytes)/(1<<30)) }
