package flagging

// Skimmed is a record from [Skim]. Its block's flags have only Station, Cause and Samples until a method adds more,
// and the block holds only while it is visited. One made from a whole Record has the same methods.
type Skimmed struct {
	Record
	from *reader // nil if the record is whole
}

// Extent is how far a ledger reaches: to the furthest time step that any readable record mentions.
type Extent struct {
	Segments       int // files found
	Steps, Samples int64
}

// Skim visits what [Read] yields, several times as fast, and fails where it does.
func Skim(dir string, visit func(Skimmed)) (Extent, error) {
	r := reader{decoder: decoder{lazy: true}, ahead: newLookahead()}
	r.emit = func(record Record) bool {
		s := Skimmed{Record: record}
		if r.current != nil && record.Block == &r.current.block {
			s.from = &r
		}
		visit(s)
		return true
	}
	err := r.read(dir)
	return Extent{r.segments, r.end.steps, r.end.samples}, err
}

// AddRanges gives the block's flags their Ranges and Omitted.
func (s Skimmed) AddRanges() {
	if r := s.from; r != nil {
		r.noteLate(r.source.ranges(r.current))
	}
}

// AddSubbands gives the block's flags their Subbands.
func (s Skimmed) AddSubbands() {
	if r := s.from; r != nil {
		r.noteLate(r.source.subbands(r.current, len(r.header.Lanes[s.Block.Lane])))
	}
}

// SubbandsOf overwrites counts, which has a place for each subband of the block's lane, with the Subbands of the
// block's flag i, or with zeros if it has none. It needs no AddSubbands.
func (s Skimmed) SubbandsOf(i int, counts []int64) {
	if r := s.from; r != nil {
		r.noteLate(r.source.flagSubbands(r.current, i, counts))
		return
	}
	clear(counts)
	copy(counts, s.Block.Flags[i].Subbands)
}

// SumSubbands overwrites sums, which has a place for each subband of the block's lane, with the sum of the Subbands
// of all flags of one cause. It needs no AddSubbands, and costs far less.
func (s Skimmed) SumSubbands(cause Cause, sums []int64) {
	if r := s.from; r != nil {
		r.noteLate(r.source.spread(r.current, cause, sums))
		return
	}
	clear(sums)
	for i := range s.Block.Flags {
		if f := &s.Block.Flags[i]; f.Cause == cause {
			for slot, n := range f.Subbands {
				sums[slot] += n
			}
		}
	}
}

// noteLate keeps a problem that was met while a row was visited, to be listed as its batch's damage.
func (r *reader) noteLate(err error) {
	if r.late == nil {
		r.late = err
	}
}
