package ledger

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strconv"

	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/ingest"
	lists "github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/store/embedded/internal/keys"
)

// Sets yields, for each set that has members, the edit that adds them all.
func (l *Ledger) Sets(ctx context.Context) iter.Seq2[ingest.SetEdit, error] {
	return sequence(func(emit func(ingest.SetEdit) error) error {
		return l.db.Scan(ctx, keys.List(nil, lists.SetPrefix), nil, func(key, blob []byte) (bool, error) {
			name := string(key[1:])
			set, isSet := lists.SetIn(name)
			list, err := lists.Decode(name, blob)
			if err != nil || !isSet || len(list.Entries) == 0 {
				return true, err
			}
			members, err := l.memberTexts(ctx, set, list.Entries)
			if err != nil {
				return false, fmt.Errorf("members of the set %q: %w", set, err)
			}
			return true, emit(ingest.SetEdit{Name: set, Add: members})
		})
	})
}

// memberTexts returns the texts of a set's members, which are in order of id.
func (l *Ledger) memberTexts(ctx context.Context, set string, members []featureclient.Entry) ([]string, error) {
	texts := make([]string, 0, len(members))
	for len(members) > 0 && !members[0].ID.Hashed() { // Hashed ids are the highest.
		texts, members = append(texts, strconv.FormatUint(uint64(members[0].ID), 10)), members[1:]
	}
	hashed := make([]string, len(members))
	err := l.db.Lookup(ctx, len(members),
		func(dst []byte, i int) []byte { return memberKey(dst, set, members[i].ID) },
		func(i int, value []byte) (err error) {
			hashed[i], err = decodeText(members[i].ID, value)
			return err
		})
	if err == nil && slices.Contains(hashed, "") {
		err = errors.New("the store lacks the text of one")
	}
	return append(texts, hashed...), err
}

// OwnLists yields the name of each list that a program has put.
func (l *Ledger) OwnLists(ctx context.Context) iter.Seq2[string, error] {
	return sequence(func(emit func(string) error) error {
		return l.db.Scan(ctx, keys.List(nil, ""), nil, func(key, _ []byte) (bool, error) {
			if name := string(key[1:]); featureclient.CheckListName(name) == nil {
				return true, emit(name)
			}
			return true, nil
		})
	})
}
