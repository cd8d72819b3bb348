package wire

import (
	"bytes"
	"encoding/binary"
	"encoding/gob"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
)

// MaxMessage bounds a message, before it is compressed.
const MaxMessage = 16 << 20

// The constructors fail only on bad options.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithWindowSize(1<<20))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(0), zstd.WithDecoderMaxMemory(MaxMessage))
		return d
	})
)

// Send writes a message in one call: its length, and then its gob, compressed.
func Send[M any](w io.Writer, message M) error {
	var plain bytes.Buffer
	if err := gob.NewEncoder(&plain).Encode(message); err != nil {
		return err
	}
	if plain.Len() > MaxMessage {
		return errTooLong
	}
	frame := encoder().EncodeAll(plain.Bytes(), make([]byte, 4, 64+plain.Len()/2))
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-4))
	_, err := w.Write(frame)
	return err
}

var errTooLong = fmt.Errorf("a message has more than %d MiB", MaxMessage>>20)

// Receive reads a message, and nothing after it. The sender need not be trusted.
func Receive[M any](r io.Reader) (message M, _ error) {
	var length uint32
	if err := binary.Read(r, binary.BigEndian, &length); err != nil {
		return message, err
	}
	if length > 2*MaxMessage {
		return message, errTooLong
	}
	var packed bytes.Buffer // which grows only as bytes come
	if _, err := io.CopyN(&packed, r, int64(length)); err != nil {
		return message, err
	}
	plain, err := decoder().DecodeAll(packed.Bytes(), nil)
	if err == nil {
		err = gob.NewDecoder(bytes.NewReader(plain)).Decode(&message)
	}
	return message, err
}
