package flightsrv

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	healthpb "google.golang.org/grpc/health/grpc_health_v1"
)

const (
	flightService = "arrow.flight.protocol.FlightService"
	flightMethods = "/" + flightService + "/"
	watchInterval = 5 * time.Second
)

// health is gRPC's health service. It needs no login.
type health struct {
	healthpb.UnimplementedHealthServer
	ready  func(context.Context) error
	ending chan struct{}
}

func (h *health) status(ctx context.Context, service string) healthpb.HealthCheckResponse_ServingStatus {
	switch {
	case service != "" && service != flightService:
		return healthpb.HealthCheckResponse_SERVICE_UNKNOWN
	case h.ready(ctx) != nil:
		return healthpb.HealthCheckResponse_NOT_SERVING
	}
	return healthpb.HealthCheckResponse_SERVING
}

func (h *health) Check(ctx context.Context, request *healthpb.HealthCheckRequest) (*healthpb.HealthCheckResponse, error) {
	now := h.status(ctx, request.GetService())
	if now == healthpb.HealthCheckResponse_SERVICE_UNKNOWN {
		return nil, status.Errorf(codes.NotFound, "no such service; the only one is %s", flightService)
	}
	return &healthpb.HealthCheckResponse{Status: now}, nil
}

// Watch ends when the server drains, which would otherwise wait for it.
func (h *health) Watch(request *healthpb.HealthCheckRequest, stream healthpb.Health_WatchServer) error {
	for sent := healthpb.HealthCheckResponse_UNKNOWN; ; {
		if now := h.status(stream.Context(), request.GetService()); now != sent {
			if err := stream.Send(&healthpb.HealthCheckResponse{Status: now}); err != nil {
				return err
			}
			sent = now
		}
		select {
		case <-time.After(watchInterval):
		case <-h.ending:
			return stream.Send(&healthpb.HealthCheckResponse{Status: healthpb.HealthCheckResponse_NOT_SERVING})
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}
