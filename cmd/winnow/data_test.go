//go:build integration

package main

import (
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/winnowfeed/winnow/internal/testrig/testproc"
)

const movieColumns = "user=userId,item=movieId,time=timestamp,value=rating"

// rowsOf reads a CSV file without the importer, less its header.
func rowsOf(path string) [][]string {
	return must(csv.NewReader(strings.NewReader(string(must(os.ReadFile(path))))).ReadAll())[1:]
}

func importMovies(t *testing.T, args ...string) (dir string) {
	dir = t.TempDir()
	t.Log(winnow.Run(t, append([]string{
		"import", "--data", dir, "--columns", movieColumns, "--action", "rate", "--shift-to-now",
		"--events", testproc.Data(t, "movielens/ratings.csv"), "--items", testproc.Data(t, "movielens/movies.csv"),
	}, args...)...))
	return dir
}

// pageThrough asks for pages for every user, and adds them to what is barred.
func pageThrough(t *testing.T, api testproc.API, barred map[string]map[string]bool, pages int) {
	t.Helper()
	var g errgroup.Group
	g.SetLimit(2)
	for user, barred := range barred {
		g.Go(func() error {
			for range pages {
				ids, err := api.Feed(user, 20)
				if err != nil || len(ids) != 20 {
					return fmt.Errorf("user %s got %d items: %w", user, len(ids), err)
				}
				for _, id := range ids {
					if barred[id] {
						return fmt.Errorf("user %s got item %s again", user, id)
					}
					barred[id] = true
				}
			}
			return nil
		})
	}
	if err := g.Wait(); err != nil {
		t.Fatal(err)
	}
}

// ratedWithin returns what each user rated in the last days of the data.
func ratedWithin(t *testing.T, days int) map[string]map[string]bool {
	rows, last := rowsOf(testproc.Data(t, "movielens/ratings.csv")), 0
	for _, row := range rows {
		last = max(last, must(strconv.Atoi(row[3])))
	}
	rated := map[string]map[string]bool{}
	for _, row := range rows {
		if rated[row[0]] == nil {
			rated[row[0]] = map[string]bool{}
		}
		// The window moves on while the test runs.
		if must(strconv.Atoi(row[3])) > last-days*86400+600 {
			rated[row[0]][row[1]] = true
		}
	}
	return rated
}

func TestIntegrationEveryMovieLensUserGets25FreshPages(t *testing.T) {
	dir, barred := importMovies(t), ratedWithin(t, 30)
	if len(barred) != 610 {
		t.Fatalf("there are %d users", len(barred))
	}
	for _, pages := range []int{12, 13} {
		srv := winnow.Serve(t, "--data", dir)
		pageThrough(t, srv.API, barred, pages)
		srv.Kill()
	}
}

// The config comes after the import, so its counters are built from the log.
func TestIntegrationMoviesExampleHidesAllThatWasRated(t *testing.T) {
	srv := winnow.Serve(t, "--data", importMovies(t), "--config", "../../examples/movies/feed.yaml")
	eventually(t, time.Minute, func() error { // No source has anything until the build is done.
		var page struct{ Degraded []any }
		if err := srv.Post("/v1/feed", object{"user": "stranger"}, &page); err != nil || len(page.Degraded) > 0 {
			return fmt.Errorf("the degraded stages are %v: %w", page.Degraded, err)
		}
		return nil
	})
	pageThrough(t, srv.API, ratedWithin(t, 36500), 2)
}

func TestIntegrationTextIDsComeBackAsSent(t *testing.T) {
	dir, articles, read := t.TempDir(), map[string]bool{}, map[string]map[string]bool{}
	for _, name := range []string{"idea/bookmarks.csv", "idea/favourites.csv"} {
		winnow.Run(t, "import", "--data", dir, "--events", testproc.Data(t, name), "--action", name,
			"--columns", "user=informfully_id,item=articleId,time=createdAt,id=_id")
		for _, row := range rowsOf(testproc.Data(t, name)) {
			if read[row[3]] == nil {
				read[row[3]] = map[string]bool{}
			}
			articles[row[2]], read[row[3]][row[2]] = true, true
		}
	}
	srv := winnow.Serve(t, "--data", dir, "--config", writeFile(t, "feed.yaml", "params: {viewed.max_age: 36500d}"))
	pageThrough(t, srv.API, read, 2)
	if page := must(srv.Feed("stranger", 500)); len(page) != 500 || slices.ContainsFunc(page, func(id string) bool { return !articles[id] }) {
		t.Errorf("the page is not 500 of the files' articles: %q", page)
	}
}
