package udp

import (
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// Sizes of a batch.
const (
	BatchDatagrams = 32 // few enough to be in the core's cache still when they are copied on
	DatagramBytes  = 8192
	BatchBytes     = BatchDatagrams * DatagramBytes
)

// message is the kernel's struct mmsghdr.
type message struct {
	header unix.Msghdr
	length uint32
}

// arrival is the control message of SO_TIMESTAMP.
type arrival struct {
	header unix.Cmsghdr
	time   unix.Timeval
}

// Batch holds the datagrams of one Receive.
type Batch struct {
	messages [BatchDatagrams]message
	vectors  [BatchDatagrams]unix.Iovec
	arrivals [BatchDatagrams]arrival
	data     []byte
	size     int // of a datagram
}

// NewBatch returns an empty batch.
func NewBatch() *Batch { return NewBatchOf(DatagramBytes) }

// NewBatchOf returns one for datagrams of up to a size.
func NewBatchOf(size int) *Batch {
	b := &Batch{data: make([]byte, BatchDatagrams*size), size: size}
	for i := range b.messages {
		b.vectors[i].Base = &b.data[i*size]
		b.vectors[i].SetLen(size)
		header := &b.messages[i].header
		header.Iov, header.Control = &b.vectors[i], (*byte)(unsafe.Pointer(&b.arrivals[i]))
		header.SetIovlen(1)
	}
	return b
}

// Datagram is one of those received, cut to the batch's size. It lasts until the next Receive.
func (b *Batch) Datagram(i int) []byte { return b.data[i*b.size:][:b.messages[i].length] }

// Age is how long a datagram has been here, by the wall clock, or 0 if the kernel did not say.
func (b *Batch) Age(i int, now time.Time) time.Duration {
	a := &b.arrivals[i]
	if b.messages[i].header.Controllen == 0 || a.header.Type != unix.SCM_TIMESTAMP {
		return 0
	}
	return now.Sub(time.Unix(a.time.Unix()))
}

// Receive takes the datagrams that are queued, without waiting. Fewer than BatchDatagrams means that none is left.
func (s *Socket) Receive(b *Batch) (int, error) {
	for i := range b.messages {
		b.messages[i].header.SetControllen(int(unsafe.Sizeof(arrival{})))
	}
	for {
		// The call cannot block, and a raw one spares the scheduler from handing the processor over and back.
		n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, uintptr(s.fd), uintptr(unsafe.Pointer(&b.messages)),
			BatchDatagrams, unix.MSG_DONTWAIT, 0, 0)
		switch errno {
		case 0:
			return int(n), nil
		case unix.EAGAIN:
			return 0, nil
		case unix.EINTR:
		default:
			return 0, errno
		}
	}
}

// Wait returns when a datagram is queued or the time is up, and perhaps sooner.
func (s *Socket) Wait(limit time.Duration) {
	watched := [1]unix.PollFd{{Fd: int32(s.fd), Events: unix.POLLIN}}
	_, _ = unix.Poll(watched[:], int(max(limit.Milliseconds(), 1))) // Receive meets any error again
}
