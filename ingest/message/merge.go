package message

import winnowv1 "github.com/winnowfeed/winnow/proto/winnow/v1"

// Merge reads the object as a request to merge one user into another.
func (o Object) Merge() *winnowv1.MergeUsersRequest {
	return &winnowv1.MergeUsersRequest{From: o.Get("from").ID(), Into: o.Get("into").ID()}
}
