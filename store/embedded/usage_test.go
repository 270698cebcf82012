package embedded

import "testing"

// Usage returns how many keys there are of each kind, and the bytes in them and their values.
func (s *Store) Usage(t *testing.T) (keys, bytes map[byte]int) {
	t.Helper()
	keys, bytes = map[byte]int{}, map[byte]int{}
	err := s.db.Scan(t.Context(), nil, nil, func(key, value []byte) (bool, error) {
		keys[key[0]]++
		bytes[key[0]] += len(key) + len(value)
		return true, nil
	})
	if err != nil {
		t.Fatal(err)
	}
	return keys, bytes
}
