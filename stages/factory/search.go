package factory

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/bytedance/sonic"

	"github.com/winnowfeed/winnow/pipeline"
	"github.com/winnowfeed/winnow/stages/search"
)

const searchStage = "search"

type searchArgs struct {
	Name, Index, Tiebreak string
	Engine                engineArgs
	Query                 map[string]any
	Limit                 *int
	CallTimeout           time.Duration `yaml:"call_timeout,nonzero"`
	MaxHits               int           `yaml:"max_hits,nonzero"`
	Pools                 *poolsArgs
}

type engineArgs struct {
	At            Node `yaml:"-"`
	URL, Username string
	Password      Secret
	PasswordFile  string `yaml:"password_file"`
	APIKey        Secret `yaml:"api_key"`
	APIKeyFile    string `yaml:"api_key_file"`
	TLS           *TLS
}

func (a engineArgs) connect(env Env) (_ *search.Client, err error) {
	c := search.ClientConfig{URL: a.URL, Username: a.Username}
	if c.Password, err = env.Secret(a.Password, a.PasswordFile); err != nil {
		return nil, a.At.Key("password_file").Errorf("%w", err)
	}
	if c.APIKey, err = env.Secret(a.APIKey, a.APIKeyFile); err != nil {
		return nil, a.At.Key("api_key_file").Errorf("%w", err)
	}
	if c.TLS, err = env.TLS(a.TLS); err != nil {
		return nil, err
	}
	client, err := search.NewClient(c)
	if err != nil {
		return nil, a.At.Errorf("%w", err)
	}
	return client, nil
}

type poolsArgs struct {
	Index     string
	Sync      time.Duration `yaml:",nonzero"`
	ActiveFor time.Duration `yaml:"active_for,nonzero"`
	MaxUsers  int           `yaml:"max_users,nonzero"`
	MaxItems  int           `yaml:"max_items,nonzero"`
	MaxTerms  int           `yaml:"max_terms,nonzero"`
}

func (a poolsArgs) build(env Env, client *search.Client) (*search.Pools, error) {
	return search.NewPools(client, env.History, env.Features, search.PoolsConfig{
		Index: a.Index, ActiveFor: a.ActiveFor, MaxUsers: a.MaxUsers, MaxItems: a.MaxItems, MaxTerms: a.MaxTerms,
	})
}

func newSearch(env Env, a searchArgs) (pipeline.Stage, error) {
	if a.Engine.URL == "" || a.Index == "" || a.Query == nil {
		return nil, errors.New("search needs engine.url, index and query")
	}
	c := search.Config{Name: a.Name, Index: a.Index, Tiebreak: a.Tiebreak, Timeout: a.CallTimeout, MaxHits: a.MaxHits}
	if a.Limit != nil {
		if c.Limit = *a.Limit; c.Limit == 0 {
			return nil, errors.New("to turn the source off, set its limit to 0 under params")
		}
	}
	var err error
	if c.Query, err = sonic.MarshalString(a.Query); err != nil {
		return nil, fmt.Errorf("the query: %w", err)
	}
	client, err := a.Engine.connect(env)
	if err != nil {
		return nil, err
	}
	context.AfterFunc(env.Context, client.Close)
	if a.Pools == nil {
		return search.Source(client, c), nil
	}

	every := cmp.Or(a.Pools.Sync, time.Minute)
	switch {
	case every < time.Second:
		return nil, errors.New("pools.sync must be at least 1s")
	case a.Pools.Index == a.Index:
		return nil, errors.New("pools.index must not be the index that is searched")
	}
	if c.Pools, err = a.Pools.build(env, client); err != nil {
		return nil, err
	}
	if !env.Replaying() { // A replay must not write its past into the search engine.
		env.Every("sync the pools of "+cmp.Or(a.Name, searchStage), every, c.Pools.Sync)
	}
	return search.Source(client, c), nil
}

// EraseUser removes the copies of a user's history that the listed stages keep elsewhere,
// which are the pools of a search stage. It needs no built feed, so a program that only
// erases does not have to load models or start jobs.
func EraseUser(ctx context.Context, env Env, list []Node, user string) (err error) {
	env = env.withDefaults()
	for _, node := range list {
		var common commonArgs
		if node.DecodeKnown(&common) != nil || common.Stage != searchStage {
			continue
		}
		var a searchArgs
		if err := node.DecodeKnown(&a); err != nil {
			return err
		}
		if a.Pools != nil {
			err = errors.Join(err, a.erase(ctx, env, user))
		}
	}
	return err
}

func (a searchArgs) erase(ctx context.Context, env Env, user string) error {
	client, err := a.Engine.connect(env)
	if err != nil {
		return err
	}
	defer client.Close()
	pools, err := a.Pools.build(env, client)
	if err != nil {
		return err
	}
	return pools.Erase(ctx, user)
}
