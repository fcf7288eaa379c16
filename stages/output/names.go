package output

import (
	"fmt"
	"regexp"
	"strings"
)

var numbered = regexp.MustCompile(`^(.*)\.[0-9]{4,}$`)

// partName numbers every file of a series but the first.
func partName(stem string, part int) string {
	if part == 0 {
		return stem
	}
	return fmt.Sprintf("%s.%04d", stem, part)
}

// CheckPartNames refuses names of beams, or of pointings, of which one could be a later file of another.
func CheckPartNames(names []string) error {
	taken := map[string]bool{}
	for _, name := range names {
		taken[strings.ToLower(name)] = true
	}
	for _, name := range names {
		if match := numbered.FindStringSubmatch(name); match != nil && taken[strings.ToLower(match[1])] {
			return fmt.Errorf("%q is also what a later file of %q would be called: rename it", name, match[1])
		}
	}
	return nil
}
