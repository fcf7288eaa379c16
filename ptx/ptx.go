// Package ptx embeds the kernels, as scripts/build-ptx.sh compiled them from kernels/device.
package ptx

import "embed"

//go:embed *.ptx
var files embed.FS

// Variant is all the kernels, compiled for one compute capability and up.
type Variant struct {
	Name   string // such as "sm80"
	Source []byte
}

// For lists the variants that a device of a compute capability can run, best first. Below 7.5 there are none.
func For(major, minor int) []Variant {
	var variants []Variant
	for _, target := range []struct {
		name       string
		capability int
	}{{"sm80", 80}, {"sm75", 75}} {
		if source, err := files.ReadFile(target.name + ".ptx"); err == nil && 10*major+minor >= target.capability {
			variants = append(variants, Variant{target.name, source})
		}
	}
	return variants
}
