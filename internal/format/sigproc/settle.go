package sigproc

import (
	"cmp"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/apache/arrow/go/v15/arrow"
)

// settle ends a subband's warm-up, before the sample end.
func (w *writer) settle(s *subband, end int64) {
	s.settledAt = end
	n := w.header.Channels
	for base := s.column; base < len(w.level); base += w.channels {
		levels, sigmas := w.level[base:][:n], make([]float64, n)
		for i := 0; w.eight != nil && i < n; i++ {
			sigmas[i] = math.Sqrt(w.eight.squares[base+i] / float64(max(s.goodIn(i), 1)))
		}
		s.borrow(levels, sigmas)
		for i, level := range levels {
			if w.firstLevel[base+i] = float32(level); w.eight != nil {
				w.eight.fix(base+i, sigmas[i])
			}
		}
	}
}

func (s *subband) warmAt(sample int64) bool {
	i, _ := slices.BinarySearchFunc(s.warm, sample+1, func(r span, to int64) int { return cmp.Compare(r.to, to) })
	return i < len(s.warm) && s.warm[i].from <= sample
}

// rewrite goes back over the warm-up of the subbands that have just settled, in one pass for all of them. Lost
// samples get the first level, and in 8 bits the good ones get their codes.
func (w *writer) rewrite() error {
	var due []*subband
	end, warming := int64(0), false
	for i := range w.subbands {
		if s := &w.subbands[i]; s.warm != nil && s.settledAt == 0 {
			warming = true
		} else if s.warm != nil {
			due, end = append(due, s), max(end, min(s.settledAt, w.next))
		}
	}
	if due == nil {
		return nil
	}
	block := int64(len(w.rows) / len(w.level))
	for first := int64(0); first < end; first += block {
		if err := w.rewriteBlock(due, span{first, min(first+block, end)}); err != nil {
			return err
		}
	}
	for _, s := range due {
		s.warm = nil
	}
	if w.eight == nil {
		return nil
	}
	if !warming {
		w.eight.release()
	}
	return w.eight.save()
}

func (w *writer) rewriteBlock(due []*subband, block span) error {
	values := len(w.level)
	rows := w.rows[:int(block.to-block.from)*values]
	defer clear(rows) // the padding's columns are never arranged
	raw := arrow.Float32Traits.CastToBytes(rows)
	if w.eight != nil {
		if _, err := w.eight.scratch.ReadAt(raw, 4*block.from*int64(values)); err != nil && !errors.Is(err, io.EOF) {
			return err
		}
		raw = w.eight.codes[:len(rows)]
	}
	if _, err := w.file.ReadAt(raw, w.offset(block.from)); err != nil {
		return err
	}
	for _, s := range due {
		for sample := block.from; sample < min(block.to, s.settledAt); sample++ {
			base, good := int(sample-block.from)*values, s.warmAt(sample)
			w.eachColumn(s, func(at int) {
				if !good || s.missed != nil && math.Float32bits(rows[base+at]) == flaggedBits {
					rows[base+at] = w.firstLevel[at]
				}
				if w.eight != nil {
					raw[base+at] = w.eight.code(at, rows[base+at])
				}
			})
		}
	}
	_, err := w.file.WriteAt(raw, w.offset(block.from))
	return err
}
