// Package conformance runs Gateway API's own conformance suite, unmodified.
//
// `cargo xtask conformance` compiles this test, and runs it against a cluster that has Lodesman
// installed. The suite's flags choose what is tested.
package conformance

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"testing"

	"sigs.k8s.io/gateway-api/conformance"
	"sigs.k8s.io/gateway-api/conformance/tests"
	"sigs.k8s.io/gateway-api/conformance/utils/suite"
)

// Naming only the core features would not do instead: two core tests then expect Lodesman to
// refuse the extended features that were left out.
var coreOnly = flag.Bool("core", false, "Whether to run only the profiles' core tests")

var profiles = []suite.ConformanceProfile{
	suite.GatewayHTTPConformanceProfile,
	suite.GatewayGRPCConformanceProfile,
	suite.GatewayTLSConformanceProfile,
	suite.GatewayTCPConformanceProfile,
	suite.GatewayUDPConformanceProfile,
}

func TestConformance(t *testing.T) {
	options := conformance.DefaultOptions(t)
	for _, profile := range profiles {
		options.ConformanceProfiles = append(options.ConformanceProfiles, profile.Name)
	}
	if *coreOnly {
		isExtended := func(test suite.ConformanceTest) bool { return !isCore(test) }
		tests.ConformanceTests = slices.DeleteFunc(tests.ConformanceTests, isExtended)
	}
	options.Hook = afterTest
	conformance.RunConformanceWithOptions(t, options)
}

// afterTest fails a core test that was skipped. It also shows progress on stderr, because the
// suite's long log goes to stdout and has the results only at its end.
func afterTest(t *testing.T, test suite.ConformanceTest, _ *suite.ConformanceTestSuite) {
	if t.Skipped() && isCore(test) {
		t.Error("a core test must not be skipped")
	}
	switch {
	case t.Failed():
		fmt.Fprintln(os.Stderr, "FAILED", test.ShortName)
	case !t.Skipped():
		fmt.Fprintln(os.Stderr, "passed", test.ShortName)
	}
}

func isCore(test suite.ConformanceTest) bool {
	return slices.ContainsFunc(profiles, func(profile suite.ConformanceProfile) bool {
		return profile.CoreFeatures.HasAll(test.Features...)
	})
}
