// Package ptx embeds the kernels, as scripts/build-ptx.sh compiled them from kernels/device.
package ptx

import (
	"embed"
	"strconv"
	"strings"
)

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
	if major == 9 && minor == 0 { // no later card has Hopper's own instructions
		variants = append(variants, Variant{"sm90a", For(8, 0)[0].Source})
	}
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

// Specialise is the variant's own version of a kernel, with the constants that it takes at load. It is empty if
// Source has the only one.
func (v Variant) Specialise(kernel string, constants map[string]int) []byte {
	source, _ := files.ReadFile(v.Name + "_" + kernel + ".ptx")
	var pairs []string
	for name, value := range constants {
		pairs = append(pairs, "SKYLEDGER_"+name+";", strconv.Itoa(value)+";")
	}
	return []byte(strings.NewReplacer(pairs...).Replace(string(source)))
}
