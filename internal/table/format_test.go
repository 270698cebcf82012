package table

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/klauspost/compress/zstd"
	"github.com/parquet-go/parquet-go"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func gzipped(text string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	must(io.WriteString(w, text))
	must(0, w.Close())
	return out.String()
}

func zstded(text string) string {
	return string(must(zstd.NewWriter(nil)).EncodeAll([]byte(text), nil))
}

func parquetOf[T any](rows []T, opts ...parquet.WriterOption) string {
	var out bytes.Buffer
	must(0, parquet.Write(&out, rows, opts...))
	return out.String()
}

func TestFormatsReadAlike(t *testing.T) {
	type row struct {
		A int32  `parquet:"a"`
		B string `parquet:"b,optional,dict"`
	}
	const text = "a,b\n1,é\n2,\n"
	typed := parquetOf([]row{{1, "é"}, {2, ""}})
	for name, file := range map[string]string{
		"gzip":            gzipped(text),
		"joined gzips":    gzipped("a,b\n1,é\n") + gzipped("a,b\n2,\n"),
		"zstd":            zstded(text),
		"JSON under zstd": zstded(`{"a":1,"b":"é"}` + "\n" + `{"a":2}`),
		"Parquet":         typed,
		"Parquet in gzip": gzipped(typed),
		"double colons":   "a::b\n1::é\n2::\n",
		"Hive":            "a\x01b\n1\x01é\n2\x01\\N\n",
		"spaces":          "a b c\n1 é 0\n2  0\n",
	} {
		for _, in := range []io.Reader{strings.NewReader(file), iotest.OneByteReader(strings.NewReader(file))} {
			if got, err := dump(in, "a", "b"); got != "[1/é][2/]" || err != nil {
				t.Errorf("%s from a %T: got %s, %v", name, in, got, err)
			}
		}
	}
}

func TestUnreadAndDamagedFormatsAreNamed(t *testing.T) {
	var zipped, tarred bytes.Buffer
	z := zip.NewWriter(&zipped)
	must(z.Create("xl/workbook.xml"))
	must(0, z.Close())
	must(0, tar.NewWriter(&tarred).WriteHeader(&tar.Header{Name: "events.csv"}))
	long := "a,b\n" + strings.Repeat("1,2\n", 500)
	cut := func(file string) string { return file[:len(file)-5] }
	type withMap struct {
		A map[string]int `parquet:"a"`
	}
	type withBytes struct {
		A []byte `parquet:"a"`
	}
	for _, c := range [][2]string{
		{zipped.String(), "f: the file is a zip archive or a workbook"},
		{gzipped(tarred.String()), "a tar archive"},
		{"BZh91AY&SY\x00", "bzip2"},
		{gzipped(gzipped(long)), "compressed twice"},
		{cut(gzipped(long)), "damaged or cut short"},
		{cut(zstded(long)), "damaged or cut short"},
		{cut(parquetOf([]withBytes{{[]byte("x")}})), "the Parquet file is damaged or cut short"},
		{parquetOf([]withBytes{{[]byte{0xff}}}), `f, row 1, column "a": the column holds bytes`},
	} {
		_, err := dump(strings.NewReader(c[0]), "a", "b")
		if !strings.Contains(fmt.Sprint(err), c[1]) {
			t.Errorf("%.20q: got %v, want %q", c[0], err, c[1])
		}
	}
	r := must(NewReader(strings.NewReader(parquetOf([]withMap{{map[string]int{"k": 1}}})), Options{}))
	defer r.Close()
	if must(r.Column(r.Names()[0])); r.Next() || !strings.Contains(fmt.Sprint(r.Err()), "a Parquet map is not read") {
		t.Errorf("with a map: got %v", r.Err())
	}
}

func TestParquetListsKeepTheirRowsAcrossPagesAndGroups(t *testing.T) {
	type row struct {
		A int64    `parquet:"a"`
		B []string `parquet:"b,list"`
	}
	rng := rand.New(rand.NewPCG(3, 4))
	var rows []row
	var want strings.Builder
	for i := range 300 {
		r := row{A: int64(i)}
		for j := range []int{0, 1, 2, 3 * parquetValues}[rng.IntN(4)] {
			r.B = append(r.B, fmt.Sprint("e", i+j))
		}
		rows = append(rows, r)
		if len(r.B) == 0 {
			fmt.Fprintf(&want, "[%d/[]]", i)
		} else {
			fmt.Fprintf(&want, "[%d/%s]", i, strings.Join(r.B, "|"))
		}
	}
	file := parquetOf(rows, parquet.MaxRowsPerRowGroup(70), parquet.PageBufferSize(1024))
	if got, err := dump(strings.NewReader(file)); got != want.String() || err != nil {
		t.Errorf("got %.200s, %v", got, err)
	}
}

func TestParquetRowsCostNoAllocation(t *testing.T) {
	type row struct {
		A int64   `parquet:"a,timestamp"`
		B float64 `parquet:"b"`
	}
	r := must(NewReader(strings.NewReader(parquetOf(make([]row, 20_000))), Options{}))
	defer r.Close()
	must(r.Column("a"))
	must(r.Column("b"))
	if n := testing.AllocsPerRun(10_000, func() { r.Next() }); n > 0 || r.Err() != nil {
		t.Errorf("%v allocations a row, and %v", n, r.Err())
	}
}

func TestDataIsNeverTakenForTheHeader(t *testing.T) {
	for _, text := range []string{
		"11\t501\t3\n12\t502\t4\n",
		"11::501::3\n",
		"1\n2\n3\n",
		"7,id,25\n8,br,31\n",
		"7,br,25\n8,id,31\n9,in,40\n",
		"ann,id,25\nbob,br,31\n",
		"1,Toy Story,Animation\n2,Heat,Crime\n",
		"a1,Kopi,id\na2,Tea,en\n",
		"tea,item,drinks\nset,bundle,gifts\ncup,item,kitchen\n",
		"f47ac10b-58cc-4372-a567-0e02b2c3d479,Kopi,id\n9c858901-8a57-4791-81fe-4c455b099bc9,Tea,en\n",
	} {
		if _, err := NewReader(strings.NewReader(text), Options{Expect: []string{"item", "id"}}); !errors.Is(err, ErrNoHeader) {
			t.Errorf("%q: got %v", text, err)
		}
	}
	if _, err := dump(strings.NewReader("1,x\na,b\n2,y\n"), "a", "b"); !strings.Contains(fmt.Sprint(err), "line 1: this row looks like data") {
		t.Errorf("with a row above the header: got %v", err)
	}
	for _, text := range []string{"item,0,1\nx,0.5,0.25\n", "item,2023,2024\nx,1,2\n", "0,1,item\n0.5,0.25,x\n", "Exported,2024-01-02\nitem,price\nx,5\n", "hidden,item\nhidden,x\n,y\n"} {
		r, err := NewReader(strings.NewReader(text), Options{Expect: []string{"item", "id"}})
		if err != nil || !r.Next() || must(r.Column("item")).Text() != "x" {
			t.Errorf("%q: the first row was not read: %v", text, err)
		}
	}
	if _, err := NewReader(strings.NewReader("id,0,1\n7,0.5,2\n"), Options{Expect: []string{"0", "1"}}); err != nil {
		t.Errorf("with numbers for the expected names: %v", err)
	}
}
