package files

import (
	"bytes"
	"testing"

	"github.com/parquet-go/parquet-go"
)

func TestFloatsInParquetAreReadOnlyWhereExact(t *testing.T) {
	type row[T any] struct {
		User float64 `parquet:"who"`
		Item float32 `parquet:"what"`
		Time T       `parquet:"when"`
	}
	config := Config{Action: "view", Columns: Columns{User: "1", Item: "2", Time: "3"}}
	var file bytes.Buffer
	must(0, parquet.Write(&file, []row[float64]{{12, 1_234_567, 1700527725}, {1 << 53, 1, 1700527725}}))
	got, err := collect(Events(&file, config))
	if len(got) != 1 || got[0].User != "12" || got[0].Item != "1234567" || !got[0].Time.Equal(moment) {
		t.Errorf("got %+v", got)
	}
	wantError(t, "a long id", err, `row 2, column "1": the id "9007199254740992.0" was saved as a floating-point number`)

	must(0, parquet.Write(&file, []row[float32]{{1, 1, 1700527725}}))
	_, err = collect(Events(&file, config))
	wantError(t, "a time of 32 bits", err, "rounded")
}
