// Package factory builds the stages of a feed from YAML.
//
// A [Registry] knows the kinds of stage that a config may name, and [Registry.Build]
// turns a list of them into a pipeline. [Stage] and [Rule] add kinds of your own. Each
// constructor is given an [Env], which has the service's clients, the types of the
// columns so far, and a way to run background jobs.
//
// Most programs reach this package through package winnow, which reads the config.
package factory
