package flagging

// BlockCounts counts blocks by what became of them. A record of several time steps counts as that many.
type BlockCounts struct {
	Total   int64 `json:"total"`
	Retried int64 `json:"retried"` // given to a backend more than once
	Lost    int64 `json:"lost"`
	Empty   int64 `json:"empty"`
	Skipped int64 `json:"skipped"`
	Unknown int64 `json:"unknown"` // with no record
}

func countsOf(b *Block) BlockCounts {
	c := BlockCounts{Total: b.Steps}
	if b.Attempts > 1 {
		c.Retried = b.Steps
	}
	switch b.Outcome {
	case Lost:
		c.Lost = b.Steps
	case Empty:
		c.Empty = b.Steps
	case Skipped:
		c.Skipped = b.Steps
	case Done:
	}
	return c
}

// position is how far a lane, or the whole run, has come.
type position struct{ steps, samples int64 }

func (r *Run) startOf(b *Block) position {
	return position{b.Number / int64(len(r.Lanes)), b.First}
}

func (r *Run) endOf(b *Block) position {
	return position{r.startOf(b).steps + b.Steps, b.First + b.Samples}
}

func (p position) before(q position) bool { return p.steps < q.steps || p.samples < q.samples }

func (p *position) extend(q position) {
	p.steps, p.samples = max(p.steps, q.steps), max(p.samples, q.samples)
}

// tally adds up blocks. Its lists are in order of first appearance.
type tally struct {
	counts   BlockCounts
	flags    keyed[flagKey, Flag]
	packets  keyed[int, Packets]
	weights  keyed[string, Weight]
	overflow bool
}

type flagKey struct {
	station int
	cause   Cause
}

type keyed[K comparable, V any] struct {
	index map[K]int
	items []V
}

// at returns the item for key, which starts as zero. The pointer holds until the next call.
func (k *keyed[K, V]) at(key K, zero V) *V {
	i, ok := k.index[key]
	if !ok {
		if k.index == nil {
			k.index = map[K]int{}
		}
		i = len(k.items)
		k.index[key], k.items = i, append(k.items, zero)
	}
	return &k.items[i]
}

func (t *tally) add(b *Block, c BlockCounts) {
	t.counts.Total += c.Total
	t.counts.Retried += c.Retried
	t.counts.Lost += c.Lost
	t.counts.Empty += c.Empty
	t.counts.Skipped += c.Skipped
	for _, f := range b.Flags {
		t.flags.at(flagKey{f.Station, f.Cause}, Flag{Station: f.Station, Cause: f.Cause}).Samples += f.Samples
	}
	for _, p := range b.Packets {
		sum := t.packets.at(p.Station, Packets{Station: p.Station})
		sum.Late += p.Late
		sum.Repeated += p.Repeated
		sum.Reordered += p.Reordered
		sum.Invalid += p.Invalid
		sum.JunkBytes += p.JunkBytes
	}
	for _, w := range b.Weights {
		sum := t.weights.at(w.Product, Weight{Product: w.Product})
		sum.Expected += w.Expected
		sum.Lost += w.Lost
		t.overflow = t.overflow || sum.Expected < 0
	}
}
