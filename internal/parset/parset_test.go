package parset

import (
	"strings"
	"testing"
)

func TestListsExpandAsLOFARDoes(t *testing.T) {
	for value, want := range map[string]string{
		"[]": "", "7": "7", "[0..3]": "0 1 2 3", "[3*0]": "0 0 0", "[3 * [0]]": "[0] [0] [0]", "[2*(0,1)]": "0 1 0 1",
		"[2*(0;1)]": "0 1 0 1", "[2*10..12]": "10 11 12 10 11 12", "[2*3*6]": "6 6 6 6 6 6", "[0*5, 1]": "1",
		"[CS002..CS004]": "CS002 CS003 CS004", "[CS002..4]": "CS002 CS003 CS004", "[010..8]": "010 009 008",
		"[SB000..1.MS]": "SB000.MS SB001.MS", "[SB{000..1}.MS]": "SB000.MS SB001.MS", "['0..3', \"a,b\"]": "0..3 a,b",
		"[udp:10.1.2.3:4346..4347]": "udp:10.1.2.3:4346 udp:10.1.2.3:4347", "[file:../a1.raw]": "file:../a1.raw",
		"[file:run2/../a.raw]": "file:run2/../a.raw",
	} {
		if got, err := List(value); err != nil || strings.Join(got, " ") != want {
			t.Errorf("%s gives %q, %v; want %s", value, got, err, want)
		}
	}
	for _, value := range []string{"[0..999999999]", "[999999999*999999999*1]", "[1, 2", "[1]]", strings.Repeat("1*", 99) + "1"} {
		if got, err := List(value); err == nil {
			t.Errorf("%s gives %d items, and no error", value, len(got))
		}
	}
}

func TestLinesContinueAndTheLastKeyWins(t *testing.T) {
	s := Parse("title\n# a.b = 0\na.b=1\nc = [1, # one\n 2]\nA.B = '2 # = 3' # note\npi = O'Brien # note\nCobalt.x = 1\n" +
		"ObsSW.Observation.ObservationControl.OnlineControl.Cobalt.x = 2\n" +
		"Observation.ObservationControl.OnlineControl.Cobalt.y = 3\nleft = 4\n")
	for key, want := range map[string]string{"a.b": "2 # = 3", "c": "[1, 2]", "pi": "O'Brien", "Cobalt.x": "1", "Cobalt.y": "3", "z": "none"} {
		if got := s.Get(key, "none").Value; got != want {
			t.Errorf("%s is %q, want %q", key, got, want)
		}
	}
	if left := s.Unasked(); len(left) != 1 || left[0].Key != "left" || left[0].Line != 11 {
		t.Errorf("left %v", left)
	}
}
