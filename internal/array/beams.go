package array

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/skyledger/skyledger/internal/config"
	"github.com/skyledger/skyledger/internal/sky"
	"github.com/skyledger/skyledger/kernels"
)

// maxNameBytes leaves room in a file's name for a station's name and the suffixes.
const maxNameBytes = 100

// safeName replaces whatever a file system or a shell could take for more than a name.
func safeName(name string) string {
	var safe strings.Builder
	for i, r := range name {
		if !unicode.IsLetter(r) && !unicode.IsDigit(r) && (i == 0 || !strings.ContainsRune("+-.", r)) {
			r = '_'
		}
		if safe.Len()+len(string(r)) > maxNameBytes {
			break
		}
		safe.WriteRune(r)
	}
	return safe.String()
}

// Count is the number of the pointing's beams of a kind.
func (p *Pointing) Count(kind BeamKind) (count int) {
	for _, b := range p.Beams {
		if b.Kind == kind {
			count++
		}
	}
	return count
}

// form lists the beamformer's stations, and each pointing's beams.
func (a *Array) form(cfg *config.Config) error {
	f := cfg.Beamformer
	if f == nil {
		return nil
	}
	for i, s := range a.Stations {
		if len(f.Stations) == 0 || slices.Contains(f.Stations, s.Name) {
			a.BeamStations = append(a.BeamStations, i)
		}
	}
	users, coherent := map[string]string{}, 0
	for i, given := range f.Beams {
		key := fmt.Sprintf("beamformer.beams[%d]", i)
		if safe := safeName(given.Name); safe != given.Name {
			return cfg.Errorf(key+".name", "%.120q is not safe as a file's name; use up to %d bytes of letters, digits "+
				"and _, with + - . after the first, as in %s", given.Name, maxNameBytes, safe)
		}
		p, err := a.pointingOf(cfg, key, given)
		if err != nil {
			return err
		}
		beams, err := a.expand(cfg, key, given, p)
		if err != nil {
			return err
		}
		if kind := beams[0].Kind; kind == Coherent {
			coherent += len(beams)
		} else if p.Count(kind) > 0 {
			return cfg.Errorf(key, "%q repeats the %s beam of its pointing; remove one", given.Name, kind)
		}
		if coherent > kernels.MaxBeams {
			return cfg.Errorf(key, "%q makes %d coherent beams in all; the limit is %d", given.Name, coherent,
				kernels.MaxBeams)
		}
		for _, b := range beams {
			folded := strings.ToLower(strings.ToUpper(b.Name))
			if users[folded] != "" {
				return cfg.Errorf(key+".name", "%s also makes a beam named %q; names must differ in more than letter case",
					users[folded], b.Name)
			}
			users[folded], b.key = key, key
			p.Beams = append(p.Beams, b)
		}
	}
	order := []BeamKind{Coherent, Incoherent, FlysEye}
	for _, p := range a.Pointings {
		slices.SortStableFunc(p.Beams, func(x, y Beam) int {
			return slices.Index(order, x.Kind) - slices.Index(order, y.Kind)
		})
	}
	return nil
}

func (a *Array) pointingOf(cfg *config.Config, key string, b config.Beam) (*Pointing, error) {
	var titles []string
	for i, p := range a.Pointings {
		if b.Pointing == p.Title || b.Pointing == "" && len(a.Pointings) == 1 {
			return &a.Pointings[i], nil
		}
		titles = append(titles, p.Title)
	}
	return nil, cfg.Errorf(key+".pointing", "the beam %q must name one of the pointings: %s", b.Name,
		strings.Join(titles, ", "))
}

// expand gives the one or more beams that an entry of the config stands for.
func (a *Array) expand(cfg *config.Config, key string, b config.Beam, p *Pointing) (beams []Beam, err error) {
	switch {
	case b.Incoherent:
		return []Beam{{Name: b.Name, Kind: Incoherent, Direction: p.Direction}}, nil
	case b.FlysEye:
		for _, station := range a.BeamStations {
			beams = append(beams, Beam{Name: b.Name + "-" + safeName(a.Stations[station].Name), Kind: FlysEye,
				Direction: p.Direction, Station: station})
		}
		return beams, nil
	case b.Sky() == nil && b.Rings == 0:
		return []Beam{{Name: b.Name, Kind: Coherent, Direction: p.Direction}}, nil
	case p.Direction == nil:
		return nil, cfg.Errorf(key, "the beam %q is steered from its pointing's direction, and there is none; "+
			"give pointing a direction", b.Name)
	}
	if err := a.needPositions(cfg, fmt.Sprintf("the beam %q", b.Name)); err != nil {
		return nil, err
	}
	centre := cmp.Or(b.Sky(), p.Direction)
	if b.Rings == 0 {
		return []Beam{{Name: b.Name, Kind: Coherent, Direction: centre}}, nil
	}
	for i, d := range sky.HexRings(*centre, b.Rings, float64(b.RingSpacing)) {
		beam := Beam{Name: fmt.Sprintf("%s-%03d", b.Name, i), Kind: Coherent, Direction: &d}
		if centre == p.Direction {
			beam.rings, beam.ringSpacing = b.Rings, float64(b.RingSpacing)
		}
		beams = append(beams, beam)
	}
	return beams, nil
}
