package cluster

import (
	"context"
	"errors"

	"github.com/nats-io/nats.go/jetstream"
)

// setUp makes what is absent. A site that wants other limits or replicas makes the stream and the bucket first.
func (q *Queue) setUp(ctx context.Context) (jetstream.KeyValue, error) {
	storage, replicas := jetstream.FileStorage, 1
	if q.broker.Embedded() {
		storage = jetstream.MemoryStorage
	}
	if q.broker.ConnectedClusterName() != "" {
		replicas = 3
	}
	// A cluster with fewer servers takes fewer replicas.
	replicated := func(create func(replicas int) error) error {
		err := create(replicas)
		for n := replicas - 1; n > 0 && tooFewServers(err); n-- {
			err = create(n)
		}
		return err
	}
	bucket, err := q.js.KeyValue(ctx, bucketName)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		err = replicated(func(n int) (err error) {
			bucket, err = q.js.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: bucketName, TTL: presenceLimit,
				MaxBytes: 16 << 20, Storage: storage, Replicas: n})
			return err
		})
	}
	if err == nil {
		_, err = q.js.Stream(ctx, taskStream)
	}
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		err = replicated(func(n int) error {
			_, err := q.js.CreateStream(ctx, jetstream.StreamConfig{Name: taskStream, Subjects: []string{taskSubject + ">"},
				Retention: jetstream.WorkQueuePolicy, MaxAge: abandonedAfter, MaxBytes: 64 << 20, Storage: storage, Replicas: n,
				MaxMsgsPerSubject: 1, Discard: jetstream.DiscardNew, DiscardNewPerSubject: true})
			return err
		})
	}
	if err == nil {
		_, err = q.js.CreateOrUpdateConsumer(ctx, taskStream, jetstream.ConsumerConfig{Durable: q.job.ID,
			FilterSubject: taskSubject + q.job.ID + ".*", AckPolicy: jetstream.AckExplicitPolicy, AckWait: q.job.Timeout,
			MaxAckPending: -1, MaxWaiting: 4096, InactiveThreshold: abandonedAfter})
	}
	if err != nil {
		return nil, err
	}
	return bucket, nil
}

// JetStream's codes for errors that its client has no name for.
const (
	codeNoPeers      jetstream.ErrorCode = 10005
	codeNotClustered jetstream.ErrorCode = 10074
	codeNotStored    jetstream.ErrorCode = 10077 // as where the subject has its one message
)

func hasCode(err error, code jetstream.ErrorCode) bool {
	api, ok := errors.AsType[*jetstream.APIError](err)
	return ok && api.ErrorCode == code
}

func tooFewServers(err error) bool {
	return hasCode(err, codeNoPeers) || hasCode(err, codeNotClustered)
}
