package cpu

import "github.com/skyledger/skyledger/kernels"

const (
	// A task is a group of beams over a group of channels. The beams take turns at one channel while it is in the
	// cache, and the channels share the sines of each weight.
	taskBeams        = 8
	minTaskChannels  = 16
	maxChannelGroups = 16

	// stepStations is how many weights plain Go holds in registers as it runs along time. The 256 steps of
	// the largest array stay within 8e-6, even if each rounds the same way.
	stepStations = 4

	// stepBeams is how many beams share each load of a station's spectra. The assembly is written for four.
	stepBeams = 4
)

// beamWeights is one station's weight in each beam of a step.
type beamWeights [stepBeams]complex64

// beamformer makes a block's beams from tiles that hold its stations.
type beamformer struct {
	*kernels.Beamformer
	path    path
	plan    *kernels.Plan
	scratch []beamScratch // [thread]
	queue   []beamTask

	filled []kernels.Mask // [pointing]: the block's spectra in which any station is valid
	starts []int          // [subband]: where it starts in the block's beams

	// totals has the float64 sums of one sample, [beam][channel][component], for as many subbands as a batch can
	// touch. It is empty if a sample spans so few tiles that its sum can stay in the block's beams.
	totals        []float64
	subbandTotals int
}

type beamScratch struct {
	ramps    []ramp        // [beam of the task][station]
	weights  []beamWeights // [station], padded with zeros
	voltages []float32     // [polarisation][beam of a step][re, im][spectrum]
	detector []detector    // just one

	// With flagging, for one channel: the stations that are not flagged, and the spectra in which any is valid.
	stations []int
	filled   kernels.Mask
}

// beamTask is some beams and channels of one subband, over its tiles in a batch.
type beamTask struct {
	tiles                    []tile
	pointing                 int
	firstBeam, endBeam       int
	firstChannel, endChannel int
}

func newBeamformer(path path, plan *kernels.Plan, shape tileShape, batchTiles, threads int, h *heap) *beamformer {
	f := &beamformer{Beamformer: plan.Beamformer, path: path, plan: plan, scratch: make([]beamScratch, threads)}
	for i := range f.scratch {
		f.scratch[i] = beamScratch{
			ramps:    allocate[ramp](h, taskBeams*len(f.Stations)),
			weights:  allocate[beamWeights](h, roundUp(len(f.Stations), stepStations)),
			voltages: allocate[float32](h, 4*stepBeams*shape.spectra),
			detector: allocate[detector](h, 1),
		}
		if plan.Flagging() {
			f.scratch[i].stations = allocate[int](h, len(f.Stations))
			f.scratch[i].filled = allocate[uint64](h, kernels.MaskWords(f.Bank.MaxSpectra))
		}
	}
	beams := 0
	for pointing := range f.Beams {
		beams = max(beams, f.Count(pointing))
		f.filled = append(f.filled, allocate[uint64](h, kernels.MaskWords(f.Bank.MaxSpectra)))
	}
	subbands := min(plan.MaxSubbands(), batchTiles)
	f.queue = allocate[beamTask](h, subbands*ceilDiv(beams, taskBeams)*ceilDiv(shape.channels, f.taskChannels()))
	f.starts = allocate[int](h, plan.MaxSubbands())
	if f.Average > foldTiles*shape.spectra {
		f.subbandTotals = beams * shape.channels * plan.BeamComponents()
		f.totals = allocate[float64](h, min(subbands, 1+ceilDiv(batchTiles-1, foldTiles))*f.subbandTotals)
	}
	return f
}

func (f *beamformer) taskChannels() int {
	return max(minTaskChannels, f.Bank.Channels/maxChannelGroups)
}

// start prepares for a block, and returns its subbands that have beams.
func (f *beamformer) start(p *pass) (subbands []int) {
	for pointing, filled := range f.filled {
		clear(filled)
		for _, station := range f.Stations {
			for i, word := range p.Valid[pointing*f.plan.Stations+station] {
				filled[i] |= word
			}
		}
	}
	lane, at := f.plan.Lanes[p.block.Lane], 0
	for subband := range lane.Subbands() {
		if beams := f.Count(lane.Pointing(subband)); beams > 0 {
			subbands, f.starts[subband] = append(subbands, subband), at
			at += beams * f.Bank.Channels * (p.Count / f.Average) * f.plan.BeamComponents()
		}
	}
	return subbands
}

// tasks divides the work on a batch's coherent beams, or on the others. The list lasts until the next call.
func (f *beamformer) tasks(batch []tile, p *pass, coherent bool) []beamTask {
	tasks := f.queue[:0]
	for len(batch) > 0 {
		tiles := 1
		for tiles < len(batch) && batch[tiles].subband == batch[0].subband {
			tiles++
		}
		pointing := f.plan.Lanes[p.block.Lane].Pointing(batch[0].subband)
		first, end := f.Beams[pointing].Coherent, f.Count(pointing)
		if coherent {
			first, end = 0, first
		}
		for channel := 0; channel < f.Bank.Channels; channel += f.taskChannels() {
			for beam := first; beam < end; beam += taskBeams {
				tasks = append(tasks, beamTask{
					batch[:tiles], pointing, beam, min(beam+taskBeams, end),
					channel, min(channel+f.taskChannels(), f.Bank.Channels),
				})
			}
		}
		batch = batch[tiles:]
	}
	return tasks
}

// run applies a kernel to each tile of each task. Batches must come in the order of subband and time.
func (f *beamformer) run(tasks []beamTask, p *pass, kernel func(*beamformer, *beamScratch, *beamTask, *tile, *pass)) {
	parallel(len(f.scratch), len(tasks), func(thread, i int) {
		for j := range tasks[i].tiles {
			kernel(f, &f.scratch[thread], &tasks[i], &tasks[i].tiles[j], p)
		}
	})
}

// coherent adds a tile to a task's coherent beams.
func (f *beamformer) coherent(s *beamScratch, task *beamTask, t *tile, p *pass) {
	stations, valid := len(f.Stations), p.Valid[task.pointing*f.plan.Stations:]
	first, width := bandHz(f.plan, &f.Bank)
	first += centreHz(f.plan, p.block.Lane, t.subband) + float64(task.firstChannel)*width
	ramps := s.ramps[:(task.endBeam-task.firstBeam)*stations]
	for from := 0; from < t.count; {
		cell, to := p.cell(t, from, f.Average, f.Bank.Stride())
		for i, seconds := range cell.Beams[task.pointing][task.firstBeam*stations:][:len(ramps)] {
			ramps[i] = newRamp(0, seconds, first, width)
		}
		run := beamRun{subband: t.subband, from: t.offset + from, to: t.offset + to, end: stations,
			valid: valid, filled: f.filled[task.pointing]}
		for channel := task.firstChannel; channel < task.endChannel; channel++ {
			f.weigh(s, &run, p, channel)
			for beam := task.firstBeam; beam < task.endBeam; beam += stepBeams {
				beams := min(stepBeams, task.endBeam-beam)
				for i := range beams {
					own := ramps[(beam+i-task.firstBeam)*stations:][:stations]
					for station := range own {
						s.weights[station][i] = complex(own[station].next())
					}
				}
				f.step(s, t, p, channel, beam, beams, from, to)
			}
		}
		from = to
	}
}

// step forms some beams from the weights in s, over a tile's spectra [from, to) of one channel.
func (f *beamformer) step(s *beamScratch, t *tile, p *pass, channel, firstBeam, beams, from, to int) {
	d, pols, pitch := &s.detector[0], f.plan.Format.Pols, t.spectra
	start, end := from/vector*vector, roundUp(to, vector)
	for pol := range pols {
		out, rows := s.voltages[pol*stepBeams*2*pitch+start:], t.from(channel, pol)[start:]
		f.path.combine(out, rows, pitch, pols*2*pitch, end-start, s.weights, beams)
	}
	for beam := range beams {
		var sums [2]row
		for pol := range pols {
			sums[pol] = rowAt(s.voltages, pol*stepBeams+beam, pitch, to).part(from, to)
		}
		d.add(f.path, f.Stokes, sums[:pols])
		f.flush(d, t, p, firstBeam+beam, channel)
	}
}

// incoherent adds a tile to a task's incoherent and fly's-eye beams, each of which is a mean over some stations.
func (f *beamformer) incoherent(s *beamScratch, task *beamTask, t *tile, p *pass) {
	d, pols, valid := &s.detector[0], f.plan.Format.Pols, p.Valid[task.pointing*f.plan.Stations:]
	for beam := task.firstBeam; beam < task.endBeam; beam++ {
		first, end, filled := 0, len(f.Stations), f.filled[task.pointing]
		if kinds := f.Beams[task.pointing]; !kinds.Incoherent || beam > kinds.Coherent {
			first = beam - (f.Count(task.pointing) - len(f.Stations))
			end, filled = first+1, valid[f.Stations[first]]
		}
		run := beamRun{subband: t.subband, from: t.offset, to: t.offset + t.count, first: first, end: end,
			valid: valid, filled: filled}
		for channel := task.firstChannel; channel < task.endChannel; channel++ {
			f.weigh(s, &run, p, channel)
			for place := first; place < end; place++ {
				var inputs [2]row
				for pol := range pols {
					inputs[pol] = t.row(channel, place*pols+pol).part(0, t.count)
				}
				d.add(f.path, f.Stokes, inputs[:pols])
			}
			f.flush(d, t, p, beam, channel)
		}
	}
}

// flush moves what a detector has gathered into one channel of a beam.
func (f *beamformer) flush(d *detector, t *tile, p *pass, beam, channel int) {
	components, series := f.plan.BeamComponents(), beam*t.channels+channel
	var totals []float64
	if len(f.totals) > 0 {
		totals = f.totals[t.rank*f.subbandTotals%len(f.totals)+series*components:]
	}
	d.flush(p.block.Beams[f.starts[t.subband]+series*(p.Count/f.Average)*components:], totals, components)
}
