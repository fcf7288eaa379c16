package nodes

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/skyledger/skyledger/internal/control"
)

const (
	// The bucket's name has no version, so that a node meets the observation that must refuse it.
	bucketName   = "SKYLEDGER_NODES"
	requestLimit = 2 * time.Second

	maxEntryBytes = 4 * control.MaxGainsBytes
	headerRoom    = 1024
)

// errTaken says that another node wrote first.
var errTaken = errors.New("another node wrote first")

// bucket is safe for concurrent use.
type bucket struct {
	broker *control.Broker
	js     jetstream.JetStream
	kv     jetstream.KeyValue
}

// openBucket leaves a site's own bucket as it is.
func openBucket(ctx context.Context, broker *control.Broker) (b bucket, err error) {
	ctx, cancel := context.WithTimeout(ctx, 3*requestLimit)
	defer cancel()
	b.broker = broker
	if b.js, err = jetstream.New(broker.Conn); err != nil {
		return b, err
	}
	if b.kv, err = b.js.KeyValue(ctx, bucketName); !errors.Is(err, jetstream.ErrBucketNotFound) {
		return b, err
	}
	c := jetstream.KeyValueConfig{Bucket: bucketName, MaxBytes: 256e6, Replicas: 1}
	if broker.Embedded() {
		c.Storage = jetstream.MemoryStorage
	}
	if broker.ConnectedClusterName() != "" {
		c.Replicas = 3
	}
	const noPeers, notClustered = 10005, 10074
	for ; ; c.Replicas-- {
		var refusal *jetstream.APIError
		if b.kv, err = b.js.CreateKeyValue(ctx, c); c.Replicas == 1 || !errors.As(err, &refusal) ||
			refusal.ErrorCode != noPeers && refusal.ErrorCode != notClustered {
			return b, err
		}
	}
}

// item is a key's value. Its revision is 0 if there is none.
type item struct {
	value    []byte
	revision uint64
	written  time.Time // by the server's clock
}

func (b bucket) get(ctx context.Context, key string) (item, error) {
	if !b.broker.IsConnected() {
		return item{}, nats.ErrDisconnected
	}
	if err := b.broker.Guarded(); err != nil {
		return item{}, err
	}
	asking, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	switch entry, err := b.kv.Get(asking, key); {
	case err == nil:
		return item{entry.Value(), entry.Revision(), entry.Created()}, nil
	case errors.Is(err, jetstream.ErrKeyNotFound):
		return item{}, nil
	default:
		_, _ = openBucket(asking, b.broker) // in case it is gone; the next look tells
		return item{}, err
	}
}

// read leaves value alone if the key has none.
func (b bucket) read(ctx context.Context, key string, value any) (item, error) {
	it, err := b.get(ctx, key)
	if err == nil && it.revision > 0 {
		if err = json.Unmarshal(it.value, value); err != nil {
			err = fmt.Errorf("the key %s of the bucket %s is not a node's: %w", key, bucketName, err)
		}
	}
	return it, err
}

// swap writes a key if it still has a revision.
func (b bucket) swap(ctx context.Context, key string, value []byte, revision uint64) (next uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	if revision == 0 {
		next, err = b.kv.Create(ctx, key, value)
	} else {
		next, err = b.kv.Update(ctx, key, value, revision)
	}
	const changing = 10164 // a cluster's word for a write that is still on its way
	var refusal *jetstream.APIError
	if errors.As(err, &refusal) && (refusal.ErrorCode == jetstream.JSErrCodeStreamWrongLastSequence ||
		refusal.ErrorCode == changing) || errors.Is(err, jetstream.ErrKeyExists) {
		err = errTaken
	}
	return next, err
}

func (b bucket) write(ctx context.Context, key string, value any, revision uint64) (uint64, error) {
	text, err := json.Marshal(value)
	if err != nil {
		return 0, err
	}
	return b.swap(ctx, key, text, revision)
}

// purge removes keys, and leaves no markers.
func (b bucket) purge(ctx context.Context, pattern string) {
	ctx, cancel := context.WithTimeout(ctx, requestLimit)
	defer cancel()
	if s, err := b.js.Stream(ctx, "KV_"+bucketName); err == nil {
		_ = s.Purge(ctx, jetstream.WithPurgeSubject("$KV."+bucketName+"."+pattern)) // what stays does no harm
	}
}

// signature binds an entry to its key, so that it can be neither moved nor used in another observation.
func signature(secret, key string, packed []byte) []byte {
	mac := hmac.New(sha256.New, []byte(secret))
	fmt.Fprintf(mac, "entry\n%s\n%s", key, packed)
	return mac.Sum(nil)
}

// seal gives a signature, and then the entry's JSON in zstd, since gains can be large.
func seal(secret, key string, e Entry) ([]byte, error) {
	text, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	packer, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20))
	if err != nil {
		return nil, err
	}
	packed := packer.EncodeAll(text, nil)
	return append(signature(secret, key, packed), packed...), nil
}

func unseal(secret, key string, sealed []byte) (e Entry, err error) {
	if len(sealed) < sha256.Size || !hmac.Equal(sealed[:sha256.Size], signature(secret, key, sealed[sha256.Size:])) {
		return e, errors.New("it is not signed with this node's control.secret_file")
	}
	unpacker, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxEntryBytes))
	if err != nil {
		return e, err
	}
	defer unpacker.Close()
	text, err := unpacker.DecodeAll(sealed[sha256.Size:], nil)
	if err == nil {
		err = json.Unmarshal(text, &e)
	}
	return e, err
}
