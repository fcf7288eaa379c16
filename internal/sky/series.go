package sky

import "math"

// series is three functions of t, in Julian centuries of TT from J2000, that share their frequencies.
type series []term

// term adds t^power (cos cos(rate t) + sin sin(rate t)).
type term struct {
	rate     float64
	power    int
	cos, sin Vector
}

func (s series) at(t float64) Vector {
	powers := [...]float64{1, t, t * t, t * t * t, t * t * t * t}
	var sum Vector
	for i := range s {
		term := &s[i]
		sin, cos := math.Sincos(term.rate * t)
		for k := range sum {
			sum[k] += powers[term.power] * (term.cos[k]*cos + term.sin[k]*sin)
		}
	}
	return sum
}
