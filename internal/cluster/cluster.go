// Package cluster shares the tasks of a replay among workers, on NATS JetStream. docs/deployment.md describes it.
//
// The broker holds only what can be made again: a coordinator keeps announcing its job and queueing the tasks whose
// results are not yet in the job's folder. A task may therefore run twice, and its result must not mind.
package cluster

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"runtime/debug"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"
)

// Protocol changes whenever a worker of an earlier release would do a task differently, or could not read it.
const Protocol = 1

const (
	// The bucket's name has no version, so that a worker can tell of a job that it must refuse.
	bucketName    = "SKYLEDGER_CLUSTER"
	bucketStream  = "KV_" + bucketName
	bucketSubject = "$KV." + bucketName + "."
	presenceLimit = 20 * time.Second // after which a job or a worker that has said nothing is gone

	taskStream    = "SKYLEDGER_TASKS_V1"
	taskSubject   = "skyledger.v1.task."   // JOB.TASK
	reportSubject = "skyledger.v1.report." // JOB
	wakeSubject   = "skyledger.v1.jobs"    // there is a new job

	tendEvery    = 2 * time.Second
	requestLimit = 2 * time.Second
)

// validID keeps a job's id to one token of a subject, and one name of a folder.
var validID = regexp.MustCompile(`^[A-Za-z0-9]{8,64}$`)

// Task is some time steps of one lane.
type Task struct {
	From   int64 `json:"from"`
	To     int64 `json:"to"`
	Lane   int   `json:"lane"`
	Length int64 `json:"length"` // of the observation in samples; 0 ends it with the lane's data
	Exact  bool  `json:"exact"`  // read the recordings from their start, without a seek
}

// Name is unique within a job, and is safe in a subject and as a file's name.
func (t Task) Name() string {
	name := fmt.Sprintf("%d-%d-lane%d", t.From, t.To, t.Lane)
	if t.Length != 0 {
		name += fmt.Sprintf("-length%d", t.Length)
	}
	if t.Exact {
		name += "-exact"
	}
	return name
}

// Job is what a coordinator announces. All else is in the folder, so that no client of the broker can make a worker
// read or write anything unless it may write there too.
type Job struct {
	Protocol int           `json:"protocol"`
	Build    string        `json:"build"`
	ID       string        `json:"id"`
	Dir      string        `json:"dir"`
	Timeout  time.Duration `json:"timeout_ns"` // of silence, after which a task is delivered again
}

// Build is the commit of this program, or empty if that is not known.
func Build() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, setting := range info.Settings {
			if setting.Key == "vcs.revision" {
				return setting.Value
			}
		}
	}
	return ""
}

// compatible also refuses another commit, whose kernels may round differently.
func (j Job) compatible(build string) error {
	switch {
	case j.Protocol != Protocol:
		return fmt.Errorf("it is of an incompatible version, protocol %d, and this worker speaks %d: "+
			"use the same pipeline on all nodes", j.Protocol, Protocol)
	case j.Build != "" && build != "" && j.Build != build:
		return fmt.Errorf("it is of an incompatible version, commit %.12q, and this worker is of %.12q: "+
			"use the same pipeline on all nodes", j.Build, build)
	case j.Timeout < time.Second:
		return errors.New("its tasks time out in under a second")
	}
	return nil
}

// What a worker reports.
const (
	taken    = "taken"
	done     = "done"
	failed   = "failed"
	returned = "returned" // the worker is leaving
	refused  = "refused"  // the whole job
)

// report is a hint, and may be lost.
type report struct {
	Kind    string `json:"kind"`
	Worker  string `json:"worker"`
	Task    string `json:"task,omitempty"`
	Message string `json:"message,omitempty"`
}

func jobKey(id string) string            { return "job." + id }
func workerKey(id, worker string) string { return "worker." + id + "." + worker }

// lastTokens lists the subjects that a stream has messages on after a prefix.
func lastTokens(ctx context.Context, js jetstream.JetStream, stream, prefix string) (map[string]bool, error) {
	s, err := js.Stream(ctx, stream)
	if err != nil {
		return nil, err
	}
	info, err := s.Info(ctx, jetstream.WithSubjectFilter(prefix+"*"))
	if err != nil {
		return nil, err
	}
	tokens := map[string]bool{}
	for subject := range info.State.Subjects {
		tokens[strings.TrimPrefix(subject, prefix)] = true
	}
	return tokens, nil
}

// purge removes messages, and leaves no marker where the stream is a bucket's.
func purge(ctx context.Context, js jetstream.JetStream, stream, subject string) {
	if s, err := js.Stream(ctx, stream); err == nil {
		_ = s.Purge(ctx, jetstream.WithPurgeSubject(subject)) // they expire as well
	}
}

// pause waits for a time, a signal or the end of ctx.
func pause(ctx context.Context, d time.Duration, signal <-chan struct{}) {
	select {
	case <-time.After(d):
	case <-signal:
	case <-ctx.Done():
	}
}

func nudge(signal chan<- struct{}) {
	select {
	case signal <- struct{}{}:
	default:
	}
}
