// Package imagetest builds the Dockerfile, and runs the image as docs/operations/deployment.md shows.
package imagetest
