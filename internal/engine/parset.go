package engine

// warnOfParset repeats in a run's log what check says of a parset.
func (r *pipeline) warnOfParset() {
	if parset := r.options.Config.Parset(); parset != nil {
		for _, note := range parset.NotHonoured {
			r.log.Warn("not honoured: " + note.String())
		}
		for _, note := range parset.Remarks {
			r.log.Warn(note.String())
		}
	}
}
