package factory

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"maps"
	"slices"

	"github.com/winnowfeed/winnow/dedupclient"
	"github.com/winnowfeed/winnow/featureclient"
	"github.com/winnowfeed/winnow/internal/credential"
	"github.com/winnowfeed/winnow/internal/yamlfile"
	"github.com/winnowfeed/winnow/pipeline"
)

// Env is what a stage can be built from.
type Env struct {
	// Features and History are the service's clients, which all of its feeds share.
	Features *featureclient.Client
	History  dedupclient.History
	Logger   *slog.Logger
	// Context ends when the feed is replaced or closed. To release a connection
	// at that point, use [context.AfterFunc].
	Context context.Context
	// Path resolves a path that was written in the config.
	Path func(string) string
	// Jobs runs what is passed to [Env.Every]. If it is nil, jobs run in real time.
	Jobs *Jobs
	// Rebuild, if not nil, asks for the feeds to be built again, because something that
	// they were built from has changed. It does not wait for that.
	Rebuild func()

	// These are set while a Registry builds a feed.
	registry *Registry
	columns  map[string]pipeline.Type  // what the stages so far write
	params   map[string]pipeline.Param // what they have declared, for later stages to share
	fields   []string                  // the columns that the feed shows
	awaited  map[string]error          // the fields that no item has yet, and the error that says so
}

// Column returns the key of a column that a config names, with the type that an earlier
// stage of the config gave it. Any other name is taken for a float, which is what a
// source's score is. If no stage writes it, the pipeline refuses the stage that reads it.
func (env Env) Column(name string) pipeline.Key {
	return pipeline.KeyOf(name, cmp.Or(env.columns[name], pipeline.TypeFloat))
}

// Columns returns the keys of the columns that the earlier stages of a config write, in
// the order of their names. Sources' scores are not among them.
func (env Env) Columns() (keys []pipeline.Key) {
	for _, name := range slices.Sorted(maps.Keys(env.columns)) {
		switch env.columns[name] {
		case pipeline.TypeFloat, pipeline.TypeInt, pipeline.TypeLabel, pipeline.TypeList, pipeline.TypeVector:
			keys = append(keys, env.Column(name))
		default: // It is a value that a loader sets for the whole request.
		}
	}
	return keys
}

// Secret returns a secret from the environment or from file, or "" if the config gives neither.
func (env Env) Secret(value Secret, file string) (string, error) { return value.Read(env.Path(file)) }

// TLS returns the config of a client, or nil if section is nil.
func (env Env) TLS(section *TLS) (*tls.Config, error) { return section.Client(env.Path) }

// withDefaults fills in what a test, or a program with no config file, may leave out.
func (env Env) withDefaults() Env {
	if env.Context == nil {
		env.Context = context.Background()
	}
	if env.Path == nil {
		env.Path = func(path string) string { return path }
	}
	env.Logger, env.Jobs = cmp.Or(env.Logger, slog.Default()), cmp.Or(env.Jobs, &Jobs{})
	return env
}

// A Node is a part of a YAML file that has not been decoded. It knows its file and line.
// Its method Decode(&args) fills a struct, and Errorf returns an error at its line.
type Node = yamlfile.Node

// Parse parses YAML text. Errors will call it file.
func Parse(file string, text []byte) (Node, error) { return yamlfile.Parse(file, text) }

// Secret is the type for a stage's password or token. The config must give it as
// "${NAME}"; by convention a second key, with _file added, names a file instead.
// [Env.Secret] reads it.
type Secret = yamlfile.Secret

// TLS is the type for a stage's tls key, with ca_file, cert_file and key_file. As a
// pointer it is nil when the config has none. [Env.TLS] reads the files.
type TLS struct {
	At       Node   `yaml:"-"` // where the section is written, for errors
	CAFile   string `yaml:"ca_file"`
	CertFile string `yaml:"cert_file"`
	KeyFile  string `yaml:"key_file"`
}

// Client reads the files, whose names path resolves. It returns nil for a nil section.
func (s *TLS) Client(path func(string) string) (*tls.Config, error) {
	if s == nil {
		return nil, nil
	}
	out, err := credential.ClientTLS(path(s.CAFile), path(s.CertFile), path(s.KeyFile))
	if err != nil {
		return nil, s.At.Errorf("tls: %w", err)
	}
	return out, nil
}
