package engine

import (
	"fmt"
	"sync"

	"github.com/skyledger/skyledger/flagging"
)

// mostPerSource is how many events of one kind ingest reports for a source.
const mostPerSource = 10

// told holds a replay that is made in pieces to the events of one that is not: pieces overlap, and each starts its
// own count. It is safe for concurrent use.
type told struct {
	mutex  sync.Mutex
	counts map[flagging.Event]int // without their times; and for a source's count, without their messages
}

// admit reports whether an event is news.
func (t *told) admit(e flagging.Event) bool {
	t.mutex.Lock()
	defer t.mutex.Unlock()
	if t.counts == nil {
		t.counts = map[flagging.Event]int{}
	}
	kind := flagging.Event{Kind: e.Kind, Station: e.Station, Lane: e.Lane}
	same := kind
	same.Message = "." + e.Message
	if t.counts[same] > 0 && e.Kind != "resumed" || e.Station >= 0 && e.Lane >= 0 && t.counts[kind] >= mostPerSource {
		return false
	}
	t.counts[same]++
	t.counts[kind]++
	return true
}

// admitFault reports whether a fault is news. A result that was used after the last checkpoint is used again.
func (t *told) admitFault(f flagging.Fault) bool {
	return t.admit(flagging.Event{Kind: "fault", Station: -1, Message: fmt.Sprint(f.Time.UnixNano(), f.Name, f.Blocks)})
}
