package s3io_test

import (
	"bytes"
	"context"
	"encoding/base64"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/flightlake/flightlake/internal/base/parallel"
	"github.com/flightlake/flightlake/internal/laketest"
	"github.com/flightlake/flightlake/s3io"
)

const odd = "s3://lake/a b+c/é=%41#?.bin"

func connect(t *testing.T, more map[string]string) (*laketest.S3, *s3io.FS) {
	t.Helper()
	store := laketest.StartS3(t, 0)
	properties := store.Properties()
	maps.Copy(properties, more)
	client, err := s3io.New(t.Context(), s3io.Config{Properties: properties, PartSize: 5 << 20, MultipartThreshold: 6 << 20})
	require.NoError(t, err)
	t.Cleanup(client.Close)
	return store, client
}

func noise(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func write(ctx context.Context, client *s3io.FS, location string, data []byte) error {
	return client.Write(ctx, location, bytes.NewReader(data), int64(len(data)))
}

func read(t *testing.T, client *s3io.FS, location string, offset, length int64) ([]byte, error) {
	t.Helper()
	file, err := os.Create(filepath.Join(t.TempDir(), "copy"))
	require.NoError(t, err)
	defer file.Close()
	if _, err := client.Read(t.Context(), location, offset, length, file); err != nil {
		return nil, err
	}
	return io.ReadAll(io.NewSectionReader(file, offset, 1<<40))
}

func TestLargeObjectsMoveInPartsThroughThrottlingAndCuts(t *testing.T) {
	store, client := connect(t, map[string]string{"s3.retry.num-retries": "10"})
	var count atomic.Int64
	store.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		switch n := count.Add(1); {
		case n%3 == 0:
			_, _ = io.Copy(io.Discard, r.Body)
			laketest.Refuse(w, http.StatusServiceUnavailable, "SlowDown")
		case n%3 == 1 && r.Method == http.MethodGet:
			whole := httptest.NewRecorder()
			store.ServeHTTP(whole, r)
			maps.Copy(w.Header(), whole.Header())
			w.WriteHeader(whole.Code)
			_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		default:
			store.ServeHTTP(w, r)
		}
	})
	data := noise(12 << 20)
	require.NoError(t, write(t.Context(), client, odd, data))
	require.Equal(t, []string{odd[len("s3://lake/"):]}, store.Keys(""))
	for _, r := range [][2]int64{{0, -1}, {0, 12 << 20}, {7, 11 << 20}, {12<<20 - 100, 100}} {
		got, err := read(t, client, odd, r[0], r[1])
		require.NoError(t, err)
		require.True(t, len(got) == int(r[1]) || r[1] < 0 && len(got) == len(data))
		require.True(t, bytes.HasPrefix(data[r[0]:], got))
	}
	_, err := read(t, client, odd, 12<<20-1, 2)
	require.ErrorContains(t, err, "were wanted")
}

func TestAFailedOrCancelledUploadIsAborted(t *testing.T) {
	store, client := connect(t, nil)
	for _, cancels := range []bool{false, true} {
		ctx, cancel := context.WithCancel(t.Context())
		store.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
			if r.URL.Query().Get("partNumber") != "2" {
				store.ServeHTTP(w, r)
				return
			}
			_, _ = io.Copy(io.Discard, r.Body)
			if cancels {
				cancel()
			}
			laketest.Refuse(w, http.StatusForbidden, "AccessDenied")
		})
		require.Error(t, write(ctx, client, odd, noise(12<<20)))
		cancel()
		requests, _ := store.Requests()
		require.True(t, slices.ContainsFunc(requests, func(r laketest.Request) bool { return r.Method == http.MethodDelete }))
		require.Empty(t, store.Keys(""))
	}
}

func TestListingAndDeletingGoPastAThousandKeys(t *testing.T) {
	store, client := connect(t, nil)
	locations := make([]string, 1100)
	require.NoError(t, parallel.Each(t.Context(), locations, func(i int, _ string) error {
		locations[i] = fmt.Sprintf("s3://lake/dir/%d/%04d", i/1000, i)
		return write(t.Context(), client, locations[i], nil)
	}))
	list := func(recursive bool) (listed []string) {
		require.NoError(t, client.List(t.Context(), "s3://lake/dir/", recursive, func(location string, _ int64, _ time.Time) { listed = append(listed, location) }))
		return listed
	}
	require.Equal(t, locations, list(true))
	require.Equal(t, []string{"s3://lake/dir/0/", "s3://lake/dir/1/"}, list(false))

	store.Interfere(func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		fmt.Fprint(w, "<DeleteResult><Error><Key>dir/0/0007</Key><Code>AccessDenied</Code></Error></DeleteResult>")
	})
	require.ErrorContains(t, client.Delete(t.Context(), locations), "delete s3://lake/dir/0/0007: S3 answered AccessDenied")
	store.Interfere(nil)
	store.Requests()
	require.NoError(t, client.Delete(t.Context(), append(locations, "s3a://lake/absent")))
	requests, _ := store.Requests()
	require.Len(t, requests, 2)
	require.Empty(t, store.Keys(""))
}

func TestOnlyAMissingObjectIsNotExist(t *testing.T) {
	_, client := connect(t, nil)
	_, err := read(t, client, odd, 0, -1)
	require.ErrorIs(t, err, fs.ErrNotExist)
	_, err = read(t, client, "s3://other/key", 0, -1)
	require.NotErrorIs(t, err, fs.ErrNotExist)
	require.ErrorContains(t, err, "create the bucket first")
	require.NoError(t, client.Create(t.Context(), odd, []byte("first")))
	require.ErrorIs(t, client.Create(t.Context(), odd, []byte("second")), fs.ErrExist)
}

func TestEncryptionHeaders(t *testing.T) {
	key := base64.StdEncoding.EncodeToString(noise(32))
	for kind, want := range map[string][3]string{"s3": {"AES256", "", ""}, "kms": {"aws:kms", key, ""}, "custom": {"", "", key}} {
		store, client := connect(t, map[string]string{"s3.sse.type": kind, "s3.sse.key": key})
		require.NoError(t, write(t.Context(), client, odd, noise(7<<20)))
		_, err := read(t, client, odd, 0, 1)
		require.NoError(t, err)
		requests, _ := store.Requests()
		const name = "X-Amz-Server-Side-Encryption"
		require.Equal(t, want[:2], []string{requests[0].Header.Get(name), requests[0].Header.Get(name + "-Aws-Kms-Key-Id")})
		for _, request := range requests {
			require.Equal(t, want[2], request.Header.Get(name+"-Customer-Key"), request.Method)
		}
	}
}

func TestLentCredentialsAreRenewed(t *testing.T) {
	store, client := connect(t, nil)
	lend := func(id string, lifetime time.Duration) map[string]string {
		return map[string]string{"s3.access-key-id": id, "s3.secret-access-key": "x", "s3.session-token-expires-at-ms": strconv.FormatInt(time.Now().Add(lifetime).UnixMilli(), 10)}
	}
	for want, lifetime := range map[string]time.Duration{"first": time.Hour, "renewed": time.Minute} {
		lent, err := client.With(lend("first", lifetime), func(context.Context) (map[string]string, error) { return lend("renewed", time.Hour), nil })
		require.NoError(t, err)
		require.NoError(t, write(t.Context(), lent, odd, nil))
		requests, _ := store.Requests()
		require.Contains(t, requests[0].Header.Get("Authorization"), "Credential="+want+"/")
	}
}

func TestNoSignatureCoversAcceptEncoding(t *testing.T) {
	store, client := connect(t, nil)
	var count atomic.Int64
	store.Interfere(func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		if count.Add(1) == 1 { // A second attempt is signed anew.
			laketest.Refuse(w, http.StatusServiceUnavailable, "SlowDown")
		} else {
			store.ServeHTTP(w, r)
		}
	})
	lent, err := client.With(map[string]string{"s3.access-key-id": "lent", "s3.secret-access-key": "lent"}, nil)
	require.NoError(t, err)
	for _, client := range []*s3io.FS{client, lent} {
		require.NoError(t, client.Create(t.Context(), odd, []byte("small")))
		require.NoError(t, write(t.Context(), client, odd, noise(7<<20)))
		_, err := read(t, client, odd, 1, 2)
		require.NoError(t, err)
		require.NoError(t, client.List(t.Context(), "s3://lake/", true, func(string, int64, time.Time) {}))
		require.NoError(t, client.Delete(t.Context(), []string{odd}))
	}
	requests, _ := store.Requests()
	require.NotEmpty(t, requests)
	for _, request := range requests {
		require.Equal(t, "identity", request.Header.Get("Accept-Encoding"))
		require.Contains(t, request.Header.Get("Authorization"), "SignedHeaders=")
		require.NotContains(t, request.Header.Get("Authorization"), "accept-encoding")
	}
}
