package featureclient

import (
	"fmt"
	"strings"

	"github.com/winnowfeed/winnow/internal/ranking"
	"github.com/winnowfeed/winnow/pipeline"
)

// CheckListName says why [Client.PutList] would refuse a name, or returns nil. The message reads
// on from the name of the field.
func CheckListName(name string) error {
	if err := pipeline.CheckID(name); err != nil {
		return err
	}
	if reserved(name) || strings.HasPrefix(name, ranking.MergedPrefix) {
		return fmt.Errorf("%q is reserved for a built-in list", name)
	}
	return nil
}
