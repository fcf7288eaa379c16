package bulk

import (
	"fmt"
	"strconv"
	"strings"
	"unsafe"

	"golang.org/x/sys/cpu"
)

type lineCopy func(dst, src *byte, n, ahead int)

// Method returns a way of doing Stream's work, for comparing them on a machine. Its name is nt, mov or movsb, and then
// any of +x2 or +x4 (parts side by side), +t0@N, +t1@N or +t2@N (prefetch N bytes ahead), +kick@N (prefetch N lines of
// each of the next pages of the source) and +dst (and one line of the destination's).
func Method(name string) (func(dst, src []byte), error) {
	words := strings.Split(name, "+")
	hint, parts, ahead, kick, dst := "", 1, 0, 0, false
	for _, word := range words[1:] {
		word, number, _ := strings.Cut(word, "@")
		n, _ := strconv.Atoi(number)
		switch word {
		case "x2", "x4":
			parts = int(word[1] - '0')
		case "kick":
			kick = n
		case "dst":
			dst = true
		default:
			hint, ahead = word, n
		}
	}
	lines := routines()[fmt.Sprint(words[0], hint, "x", parts)]
	if lines == nil || !cpu.X86.HasAVX512F {
		return nil, fmt.Errorf("there is no way of copying called %q on this processor", name)
	}
	return func(to, from []byte) {
		n := min(len(to), len(from)) / lineBytes / parts * lineBytes
		if n == 0 || uintptr(unsafe.Pointer(&to[0]))%lineBytes != 0 {
			copy(to, from)
			return
		}
		if kick > 0 {
			kickPages(&from[0], n*parts, kick)
		}
		if dst {
			kickPages(&to[0], n*parts, 1)
		}
		lines(&to[0], &from[0], n, ahead)
		Stream(to[n*parts:], from[n*parts:])
	}, nil
}

func routines() map[string]lineCopy {
	return map[string]lineCopy{"movsbx1": movsb,
		"ntx1": ntx1, "ntx2": ntx2, "ntx4": ntx4,
		"ntt0x1": ntt0x1, "ntt0x2": ntt0x2, "ntt0x4": ntt0x4,
		"ntt1x1": ntt1x1, "ntt1x2": ntt1x2, "ntt1x4": ntt1x4,
		"ntt2x1": ntt2x1, "ntt2x2": ntt2x2, "ntt2x4": ntt2x4,
		"movx1": movx1, "movx2": movx2, "movx4": movx4,
		"movt0x1": movt0x1, "movt0x2": movt0x2, "movt0x4": movt0x4,
		"movt1x1": movt1x1, "movt1x2": movt1x2, "movt1x4": movt1x4,
		"movt2x1": movt2x1, "movt2x2": movt2x2, "movt2x4": movt2x4,
	}
}
