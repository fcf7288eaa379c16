package faulttest

import (
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/skyledger/skyledger/cuda"
	"github.com/skyledger/skyledger/kernels"
)

// share runs on several cards and wants no block lost. try checks the bits, the ledger's balance and the buffers.
func (o *observation) share(t *testing.T, cards []card, drills map[int64][]kernels.Drill, sets ...string) outcome {
	t.Helper()
	got, err := o.tryCards(t, cards, drills, sets...)
	if err != nil || got.Blocks.Lost > 0 || len(got.cards) != len(cards) {
		t.Fatalf("error %v, with the cards %+v and %+v", err, got.cards, got.Report)
	}
	return got
}

func (o outcome) events(kind string) (count int) {
	for _, e := range o.Events {
		if e.Kind == kind {
			count++
		}
	}
	return count
}

func (o outcome) actionsBesidesReplacing() (actions []string) {
	for _, f := range o.Faults {
		if !strings.HasPrefix(f.Action, "replace_") {
			actions = append(actions, f.Action)
		}
	}
	return actions
}

func dying(t *testing.T, block int64) card {
	return card{Code: cuda.ErrECCUncorrectable, Dead: filepath.Join(t.TempDir(), "dead"), DiesAt: block}
}

func TestAllCardsAreFoundAndTheFasterDoesMore(t *testing.T) {
	got := observe(t, 60, 2).share(t, []card{{BlockTime: 500 * time.Millisecond}, {}}, nil, "devices=all", "standby=false")
	if slow, fast := got.cards[0].Blocks, got.cards[1].Blocks; slow == 0 || slow >= fast || slow+fast != 60 ||
		got.events("card_work") != 2 {
		t.Errorf("%+v, with the events %v", got.cards, got.Events)
	}
}

func TestCardsThatDieLoseNothing(t *testing.T) {
	o := observe(t, 120, 2)
	// The card that lives is slow, so that the run lasts until the other has had its chances.
	living := card{BlockTime: 100 * time.Millisecond}

	t.Run("one", func(t *testing.T) {
		t.Parallel()
		got := o.share(t, []card{living, dying(t, 1)}, nil, "on_gpu_loss=stop")
		if !slices.Equal(got.actionsBesidesReplacing(), []string{"move_to_other_cards"}) || !got.cards[1].Aside ||
			got.cards[0].Faults > 0 {
			t.Errorf("%+v after %+v", got.cards, got.Faults)
		}
	})
	t.Run("all", func(t *testing.T) {
		t.Parallel()
		got := o.share(t, []card{dying(t, 9), dying(t, 9), dying(t, 9)}, nil)
		if want := []string{"move_to_other_cards", "move_to_other_cards", "move_to_cpu"}; !slices.Equal(
			got.actionsBesidesReplacing(), want) {
			t.Errorf("%+v after %+v", got.cards, got.Faults)
		}
	})
	t.Run("and returns", func(t *testing.T) {
		t.Parallel()
		back, hurry := dying(t, 1), filepath.Join(t.TempDir(), "hurry")
		back.Code, back.Revives, back.Hurry = cuda.ErrNoDevice, true, hurry // which sets it aside at once
		got := o.share(t, []card{{BlockTime: 500 * time.Millisecond, Hurry: hurry}, back}, nil, "standby=false")
		if got.events("card_restored") != 1 || got.cards[1].Aside || !exists(hurry) {
			t.Errorf("%+v after %v", got.cards, got.Events)
		}
	})
}

func TestMoreCardsTakeMoreMemoryAndRefusePastIt(t *testing.T) {
	_, err := observe(t, 2, 2).tryCards(t, make([]card, 9), nil)
	if err == nil || !strings.Contains(err.Error(), "9 cards need at least 4.5 GiB") {
		t.Error(err)
	}
}
