package steering

// Again makes a steering of the same observation that is at its start, with the config's changes.
func (s *Steering) Again() (*Steering, error) {
	again := New(s.o)
	if path := s.o.Config.Changes; path != "" {
		return again, again.Load(path)
	}
	return again, nil
}
