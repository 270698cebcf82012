package table

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"golang.org/x/text/encoding/unicode"
)

// dump returns the columns a and b of each row.
func dump(in io.Reader, expect ...string) (string, error) {
	r, err := NewReader(in, Options{Name: "f", Expect: expect})
	if err != nil {
		return "", err
	}
	defer r.Close()
	a, errA := r.Column("a")
	b, errB := r.Column("b")
	if err := errors.Join(errA, errB); err != nil {
		return "", err
	}
	var out strings.Builder
	for r.Next() {
		fmt.Fprintf(&out, "[%s/%s]", a.Text(), b.Text())
	}
	return out.String(), r.Err()
}

func TestSavedFormsReadAlike(t *testing.T) {
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("a\tb\r\n1\té\r\n2\t\r\n")
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"clean":           "a,b\n1,é\n2,\n",
		"BOM and CRLF":    "\ufeffa,b\r\n1,é\r\n2,NA",
		"CR":              "a,b\r1,é\r2,null\r",
		"UTF-16":          utf16,
		"pipes":           "a|b\n1|é\n2|\\N\n",
		"sep line":        "sep=;\na;b\n1;é\n2;\n",
		"title":           "Report, March\n\na;b;c\n1;é;0\n2;;0\n",
		"padded title":    "Report,,\n,,\na,b,c\n1,é,0\n2,,0\n",
		"case and spaces": " A , \"B\" \n 1, \"é\"\n2, \n",
		"empty rows":      "\na,b,\n1,é,\n  \n,,\n2,,\n,,\n",
		"unnamed column":  "\"\",a,b\n0,1,é\n1,2,\n",
		"joined files":    "a,b\n1,é\n\ufeffa,b\n2,\n",
		"JSON Lines":      "{\"a\":1,\"B\":\"\\u00e9\"}\n\n{\"b\":null,\"a\":\"2\"}",
	} {
		for _, expect := range [][]string{nil, {"a", "b"}} {
			got, err := dump(iotest.OneByteReader(strings.NewReader(text)), expect...)
			if got != "[1/é][2/]" || err != nil {
				t.Errorf("%s, expecting %v: got %s, %v", name, expect, got, err)
			}
		}
	}
}

func TestCells(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n5\" disk,\"NA\"\n":                       `[5" disk/NA]`,
		"a\tb\n\"Heat\" again\tx\n":                    `["Heat" again/x]`,
		`{"a":123456789012345678901,"b":["x",[1.50]]}`: "[123456789012345678901/x|1.50]",
		`{"c":{"a":1},"d":[],"e":{},"b":true}`:         "[/true]",
	} {
		if got, err := dump(strings.NewReader(text), "a", "b"); got != want || err != nil {
			t.Errorf("%q: got %s, %v; want %s", text, got, err, want)
		}
	}
}

func TestFaults(t *testing.T) {
	for _, c := range [][2]string{
		{"", "f: the file is empty"},
		{"a,b\n1,\xe9\n", "line 2: the text is not valid UTF-8"},
		{"a\x00,\x00b\x00", "line 1: the text has a NUL"},
		{"a,b\n1,\"x\ny\"\n1,2,3\n", "line 4: the row has 3 cells"},
		{"a,b,\n1,2,3\n", "line 2: the row has 3 cells"},
		{"a,b\n1\n", `f, line 2, column "b": the row ends`},
		{"a,b\n1,\"x\n2,y\n", `line 2, column "b": a quote is never closed`},
		{"a,b\n1,\"x\n2,\"y\"\n", `line 2, column "b": text follows`},
		{"a,b,A\n", `more than one column is called "a"`},
		{"a,b\n" + strings.Repeat("x", maxRowBytes+1), "line 2: the row is over the limit of 4 MiB"},
		{"a,b\n\"" + strings.Repeat(strings.Repeat("x", 1023)+"\n", 5000), "is a quote left open"},
		{"a,b\n" + strings.Repeat(",", MaxColumns), "65536 columns"},
		{`[{"a":1}]`, "JSON array"},
		{`{"a":1}{"a":2}`, "line 1: the line is not one JSON object"},
		{"{\"a\":1}\n7", "line 2: the line is not one JSON object"},
		{`{"a":1,"A":2}`, "more than one key"},
		{`{"a":` + strings.Repeat("[", maxDepth) + strings.Repeat("]", maxDepth) + "}", "64 levels"},
	} {
		if _, err := dump(strings.NewReader(c[0]), "a", "b"); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.40q: got %v, want %q", c[0], err, c[1])
		}
	}
}

func TestFailedReadYieldsNoHalfRow(t *testing.T) {
	in := io.MultiReader(strings.NewReader("a,b\n"+strings.Repeat("1,22\n", 200)+"1,2"), iotest.ErrReader(io.ErrUnexpectedEOF))
	got, err := dump(in)
	if !errors.Is(err, io.ErrUnexpectedEOF) || strings.Contains(got, "[1/2]") {
		t.Errorf("got %s, %v", got, err)
	}
}

func TestValues(t *testing.T) {
	read := map[string]func(*Column) (any, error){
		"float": func(c *Column) (any, error) { return c.Float() },
		"int":   func(c *Column) (any, error) { n, _, err := c.Int(); return n, err },
		"id":    func(c *Column) (any, error) { return c.ID() },
	}
	for _, c := range [][3]string{ // kind, cells, values
		{"float", "1.5;-2e3;NA;inf;1.234;1,234.5;1,234,567;−1", "1.5 -2000 NaN +Inf 1.234 1234.5 1.234567e+06 -1"},
		{"float", "0,125;4,5;1.234,5;1\u00a0234,5;1,234;1,5E-3", "0.125 4.5 1234.5 1234.5 1.234 0.0015"},
		{"float", "1,234;0x1p2;1_0;1e999;4 stars;1,2,3;1 2", "! ! ! ! ! ! !"},
		{"float", "4,5;1.234", "4.5 !"},
		{"float", "1.234;4,5", "1.234 !"},
		{"int", "007;12.0;1e3;9007199254740993;1.5;1.000;1e17;inf", "7 12 1000 9007199254740993 ! ! ! !"},
		{"id", `0042;12e345;2301.10;"1.0";="007";"NA"`, "0042 12e345 2301.10 1.0 007 NA"},
		{"id", `1.23E+17;"1,23E+17";1e+05;12.0;1,234,567;#REF!`, "! ! ! ! ! !"},
	} {
		r, err := NewReader(strings.NewReader("a\tb\n"+strings.ReplaceAll(c[1], ";", "\t\n")+"\t"), Options{})
		if err != nil {
			t.Fatal(err)
		}
		column, err := r.Column("a")
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for r.Next() {
			v, err := read[c[0]](column)
			if err != nil {
				v = "!"
			}
			got = append(got, fmt.Sprint(v))
		}
		if strings.Join(got, " ") != c[2] {
			t.Errorf("%s %s: got %v, want %s", c[0], c[1], got, c[2])
		}
	}
}

func TestReadsWhatEncodingCSVWrites(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	alphabet := []rune("xé1 \",;\t|\n")
	word := func() string {
		text := []rune("<")
		for range rng.IntN(6) {
			text = append(text, alphabet[rng.IntN(len(alphabet))])
		}
		return string(text) + ">"
	}
	for _, sep := range slices.Repeat([]rune(",;\t|"), 10) {
		var file bytes.Buffer
		var want strings.Builder
		records := [][]string{{"a", "b"}}
		for range 120 {
			a, b := word(), word()
			records = append(records, []string{a, b})
			fmt.Fprintf(&want, "[%s/%s]", a, b)
		}
		w := csv.NewWriter(&file)
		w.Comma, w.UseCRLF = sep, rng.IntN(2) == 0
		if err := w.WriteAll(records); err != nil {
			t.Fatal(err)
		}
		if got, err := dump(&file, "a", "b"); got != want.String() || err != nil {
			t.Fatalf("%q: got %q, %v; want %q", sep, got, err, want.String())
		}
	}
}

// FuzzReader checks that every fault is placed, and that how the bytes arrive
// changes nothing.
func FuzzReader(f *testing.F) {
	f.Add("t\na;b\r\n\"1\n\"\"\";2,5\n")
	f.Add(`{"a":[1,{"c":null}],"b":"\u00e9"}`)
	f.Fuzz(func(t *testing.T, text string) {
		whole, err := dump(strings.NewReader(text), "a")
		if _, placed := errors.AsType[*Error](err); err != nil && !placed {
			t.Fatalf("bare error %v", err)
		}
		pieces, errPieces := dump(iotest.OneByteReader(strings.NewReader(text)), "a")
		if whole != pieces || fmt.Sprint(err) != fmt.Sprint(errPieces) {
			t.Fatalf("%q, %v; byte by byte %q, %v", whole, err, pieces, errPieces)
		}
	})
}
