//go:build !amd64

package bulk

func streamLines(_, _ []byte) int               { return 0 }
func fence()                                    {}
func scale32(_, _ []float32, _ float64) int     { return 0 }
func scale64([]float32, []float64, float64) int { return 0 }
func add([]float64, []float32) int              { return 0 }
func prefetch(*byte)                            {}
