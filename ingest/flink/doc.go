// Package flink has no Go API. This folder is the Java job that counts events from
// Kafka at any parallelism, with the Go tests that hold it to what the clients read.
// See docs/operations/flink.md.
package flink
