package laketest

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/engine"
)

// Bucket exists in every S3.
const Bucket = "lake"

// S3 is an object store in this process, which records its requests and can be made to fail.
type S3 struct {
	URL     string
	backend *s3mem.Backend
	t       testing.TB

	mu        sync.Mutex
	requests  []*Request
	interfere Interference
}

// Request is one that the store has had, with the bytes of its answer.
type Request struct {
	Method, Key string
	Header      http.Header
	Bytes       int64
}

// Interference takes a request, and may pass it on to the store.
type Interference func(w http.ResponseWriter, r *http.Request, store http.Handler)

// StartS3 starts a store that answers after a delay.
func StartS3(t testing.TB, delay time.Duration) *S3 {
	t.Helper()
	s := &S3{backend: s3mem.New(), t: t}
	require.NoError(t, s.backend.CreateBucket(Bucket))
	store := gofakes3.New(s.backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request := &Request{Method: r.Method, Key: strings.TrimPrefix(r.URL.Path, "/"+Bucket+"/"), Header: r.Header}
		s.mu.Lock()
		s.requests = append(s.requests, request)
		interfere := s.interfere
		s.mu.Unlock()
		time.Sleep(delay)
		w = (counting{w, s, request})
		if interfere != nil {
			interfere(w, r, store)
		} else {
			store.ServeHTTP(w, r)
		}
	}))
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

type counting struct {
	http.ResponseWriter
	s3      *S3
	request *Request
}

func (c counting) Write(data []byte) (int, error) {
	c.s3.mu.Lock()
	c.request.Bytes += int64(len(data))
	c.s3.mu.Unlock()
	return c.ResponseWriter.Write(data)
}

func (c counting) Unwrap() http.ResponseWriter { return c.ResponseWriter }

// Properties lead a client to the store.
func (s *S3) Properties() map[string]string {
	return map[string]string{"s3.endpoint": s.URL, "s3.access-key-id": "test", "s3.secret-access-key": "test", "client.region": "us-east-1", "s3.retry.num-retries": "3"}
}

// Config is for a warehouse in the store, with its catalog and cache in a directory.
func (s *S3) Config(dir string) engine.Config {
	return engine.Config{
		Warehouse: "s3://" + Bucket + "/warehouse", CatalogProperties: s.Properties(),
		Catalog: "sqlite:" + filepath.Join(dir, "catalog.db"), DataDir: filepath.Join(dir, "data"),
	}
}

// Interfere sends the requests from now on through a function, or through none.
func (s *S3) Interfere(interfere Interference) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.interfere = interfere
}

// Requests returns those since the last call, and the bytes of their answers.
func (s *S3) Requests() (requests []Request, bytes int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, request := range s.requests {
		requests, bytes = append(requests, *request), bytes+request.Bytes
	}
	s.requests = nil
	return requests, bytes
}

// Put stores an object, as another program would.
func (s *S3) Put(key string, data []byte) {
	_, err := s.backend.PutObject(Bucket, key, map[string]string{}, bytes.NewReader(data), int64(len(data)), nil)
	require.NoError(s.t, err)
}

// Keys lists the objects whose keys have a suffix.
func (s *S3) Keys(suffix string) (keys []string) {
	objects, err := s.backend.ListBucket(Bucket, nil, gofakes3.ListBucketPage{})
	require.NoError(s.t, err)
	for _, object := range objects.Contents {
		if strings.HasSuffix(object.Key, suffix) {
			keys = append(keys, object.Key)
		}
	}
	return keys
}

// Refuse answers as S3 does when it fails.
func Refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = w.Write([]byte("<Error><Code>" + code + "</Code><Message>Refused by the test.</Message></Error>")) // The client has left.
}
