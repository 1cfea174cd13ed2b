package storepath

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"strings"
)

// ParseHash reads a SHA-256 hash in any of the forms that Nix writes.
func ParseHash(text string) ([]byte, error) {
	var sum []byte
	var err error
	switch digits := strings.TrimPrefix(strings.TrimPrefix(text, "sha256:"), "sha256-"); len(digits) {
	case 64:
		sum, err = hex.DecodeString(digits)
	case 52:
		sum = decode32(digits)
	case 44:
		sum, err = base64.StdEncoding.DecodeString(digits)
	}
	if err != nil || len(sum) != sha256.Size {
		return nil, fmt.Errorf("%q is not a SHA-256 hash", text)
	}
	return sum, nil
}

// Text gives the path that Nix assigns to a text file with these sorted
// references, and its content address.
func Text(name string, content []byte, references []string) (path, address string) {
	sum := sha256.Sum256(content)
	kind := strings.Join(append([]string{"text"}, references...), ":")
	var folded [20]byte
	for i, b := range sha256.Sum256(fmt.Appendf(nil, "%s:sha256:%x:%s:%s", kind, sum, Dir, name)) {
		folded[i%len(folded)] ^= b
	}
	return Dir + "/" + Base32(folded[:]) + "-" + name, "text:sha256:" + Base32(sum[:])
}

// Base32 is Nix's own encoding: a little-endian number, highest digit first.
func Base32(sum []byte) string {
	digits := make([]byte, (len(sum)*8+4)/5)
	for i := range digits {
		at, shift := i*5/8, i*5%8
		window := uint(sum[at])
		if at+1 < len(sum) {
			window |= uint(sum[at+1]) << 8
		}
		digits[len(digits)-1-i] = alphabet[window>>shift&31]
	}
	return string(digits)
}

func decode32(digits string) []byte {
	sum := make([]byte, len(digits)*5/8+1)
	for i := range len(digits) {
		value := strings.IndexByte(alphabet, digits[len(digits)-1-i])
		if value < 0 {
			return nil
		}
		at, window := i*5/8, value<<(i*5%8)
		sum[at] |= byte(window)
		sum[at+1] |= byte(window >> 8)
	}
	return sum[:len(sum)-1]
}
