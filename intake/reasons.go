package intake

import (
	"cmp"
	"slices"
	"strings"
)

// An Explanation says what a reason code means and what the miner should do.
type Explanation struct {
	Code  string `json:"code"`
	Cause string `json:"cause"`
	Next  string `json:"next"`
}

// Explain looks a reason up whole, then by the part before its first colon.
// An unknown reason is returned as the Code, with ok false.
func Explain(reason string) (e Explanation, ok bool) {
	code := reasonCode(reason)
	for _, r := range reasons {
		if slices.Contains(strings.Fields(r.codes), code) {
			return Explanation{code, r.cause, r.next}, true
		}
	}
	if strings.HasPrefix(code, "controller_restart_during_") {
		e, _ = Explain("screen_retry")
		e.Code = code
		return e, true
	}
	return Explanation{Code: reason}, false
}

// Reasons returns the explanation of every known code, sorted by code.
func Reasons() []Explanation {
	var all []Explanation
	for _, r := range reasons {
		for code := range strings.FieldsSeq(r.codes) {
			all = append(all, Explanation{code, r.cause, r.next})
		}
	}
	slices.SortFunc(all, func(a, b Explanation) int { return strings.Compare(a.Code, b.Code) })
	return all
}

func reasonCode(reason string) string {
	code, _, _ := strings.Cut(reason, ":")
	return code
}

// A Tally counts the failed submissions that share a reason code.
type Tally struct {
	Code  string `json:"code"`
	Count int    `json:"count"`
}

// Failures counts the failed submissions by reason code, the commonest first.
func Failures(submissions []Submission) []Tally {
	counts := map[string]int{}
	for _, s := range submissions {
		if s.Status == Failed {
			counts[reasonCode(s.Reason)]++
		}
	}
	tallies := make([]Tally, 0, len(counts))
	for code, n := range counts {
		tallies = append(tallies, Tally{code, n})
	}
	slices.SortFunc(tallies, func(a, b Tally) int { return cmp.Or(b.Count-a.Count, strings.Compare(a.Code, b.Code)) })
	return tallies
}

const askIfHeld = "Change nothing. Ask the operator if it stays held."

var reasons = [...]struct{ codes, cause, next string }{
	{"invalid_payload", "The submission record could not be parsed.", "Submit a well-formed one."},
	{"missing_eval_cost_payment", "The submission cites no payment.", "Pay, and cite the payment."},
	{"eval_cost_payment_invalid eval_cost_payment_window eval_cost_quote_expired",
		"The cited payment does not fit this submission, or is too old.", "Check the citation, or pay on a fresh quote."},
	{"eval_cost_payment_used", "The cited payment bought another evaluation.", "Pay again."},
	{"hotkey_epoch_admission_limit target_epoch_admission_limit", "This epoch's quota for the miner or the target is full.", "Submit in a later epoch."},
	{"pending_queue_deferred", "The queue is full.", "Wait; the place is kept."},
	{"transport_retry_limit", "Three downloads did not complete.", "Fix the hosting, then ask the operator."},
	{"fetch", "The archive is unreachable, malformed or too big, or has another hash.", "Run `cacheon pack` and upload the result."},
	{"manifest", "The manifest is invalid or names no registered target.", "Run `cacheon resolve` and fix what it reports."},
	{"publication_source", "The bundle holds files that workers may not receive.", "Remove or rename them; `cacheon scan` lists them."},
	{"target_unavailable", "This arena cannot measure the target, or has yet to crown a bundle that the target needs. Nothing was charged.",
		"Choose an open target (`cacheon targets`), or submit again later with the same payment."},
	{"library_limit", "The bundle passes a limit of this library, so it was not judged. The validator may accept it.", "Remove generated or unused code, and run `cacheon pack`."},
	{"copy_of", "The code matches another miner's earlier work, or the validator's own.", "Submit original code. `cacheon compare` shows what matches."},
	{"duplicate_of", "These exact bytes have already failed in this arena.", "Fix the reason quoted at the end."},
	{"screen_rejected", "The scan, build, ABI check, graph check or short serving run failed.", "Run `cacheon check`, on a GPU if you can."},
	{"screen_promoted", "The screens passed.", "Wait for qualification."},
	{"candidate_kernel_does_not_compile", "A Triton kernel fails when it is traced.", "Run `cacheon scan` and `cacheon compile`; neither needs a GPU."},
	{"graph_eager_failed", "The entry failed before any capture.", "Run `cacheon verify` with the arena's dtype, on its architecture."},
	{"graph_capture_failed", "The entry does something that is illegal during graph capture.", "Remove host synchronisation, allocation and compilation from the call."},
	{"graph_replay_failed", "A graph replay crashed or gave wrong output.", "Look for stale pointers, and for values frozen at capture."},
	{"graph_member_not_applicable", "No variant of some member covers any of the arena's shapes.", "Widen the domain to what the arena runs; `cacheon check` names the mismatch."},
	{"graph_applicability_failed graph_domain_coverage_failed", "The declared domain is not what was observed, or could not be tested in full.", "Make the declaration match the kernel."},
	{"graph_graph_not_required_failed", "An applicable case was run without graphs.", `Make the kernel safe to capture, and declare "graph_safe": true.`},
	{"graph_verification_pass", "Every applicable case was captured and replayed correctly.", "Nothing."},
	{"speed_threshold_not_met", "The bundle was not shown to be faster by the required margin.", "Find a larger end-to-end gain."},
	{"candidate_slower", "The bundle was slower beyond the noise band, or conditioning regressed.", "Profile against the incumbent, prefill included."},
	{"speed_regression", "An older code for both speed_threshold_not_met and candidate_slower.", "Profile against the incumbent, and find a larger end-to-end gain."},
	{"below_payment_bar", "The gain was not far enough above the arena's best paid pass, or above stock, so it could not be paid.",
		"Build on the best disclosed bundle; `cacheon chance` gives the odds for a gain."},
	{"service_floor_not_met", "At some load the median decode rate per user was under the arena's floor.", "Do not buy throughput by slowing every user."},
	{"service_tail_floor_not_met", "At some load the 10th percentile of the decode rate per user was under the arena's floor.", "Find what slows the slowest turns."},
	{"service_ttft_not_met", "At some load the 95th percentile of the time to the first token was over the arena's bound.", "Do not make long prompts wait."},
	{"service_itl_not_met", "At some load the 99th percentile of the turns' longest gap between tokens was over the arena's bound.",
		"Find what stalls decoding, such as a long prefill or a compilation."},
	{"service_contract_not_met", "Fewer turns met the arena's service promise than under stock, beyond its tolerance.", "Compare first-token times and decode rates with stock's."},
	{"load_regression", "One load was clearly slower than stock, whatever the others gained.", "Profile at that load, or fall back to stock there."},
	{"candidate_never_executed", "The bundle's code never ran, or never inside a CUDA graph capture.", "Choose addresses that the arena's model calls; `cacheon check` names those that never run."},
	{"routed_expert_pruning", "The bundle drops routed experts that stock keeps.", "Compute every expert that stock does."},
	{"repackaged_upstream_pr", "A review found the bundle to be an existing change to SGLang.", "Submit work of your own."},
	{"audit_not_covered", "The audit compared too few calls to decide, which is not held against the bundle.", "Change nothing; it is retried."},
	{"stale_incumbent", "The bundle passed, but the winners on which it was assembled changed meanwhile, so it is not crowned.",
		"Ask the operator to release it; it is then measured on the present winners."},
	{"arena_unknown", "The bundle names an arena that is not known here, so it waits until it expires.", "Correct competition.arena, and submit again."},
	{"lease_lapsed", "Several workers took the submission and never answered.", askIfHeld},
	{"slot_audit_failed", "Sampled live calls did not pass the audit.", "Test with realistic inputs, and run `cacheon verify --strict`."},
	{"quality_regression quality_repeat_regression resident_count_regression", "The model's output got worse.", "Tighten the numerics."},
	{"reproduction_pending", "The bundle has one PASS so far.", "Wait for the second, independent run."},
	{"qualified", "The bundle has the PASS results that its rules ask for: one audited run, or an independent pair.", "Nothing; settlement follows."},
	{"finalized_block_sla_expired", "No verdict came within the age limit, so the bundle was not judged.", "Submit it again."},
	{"speed_noise quality_overlap quality_repeat_overlap", "The measurement could not decide.", "Change nothing; it is retried."},
	{"graph_evidence_missing graph_evidence_tampered graph_identity_mismatch graph_member_coverage_incomplete graph_variant_coverage_incomplete " +
		"graph_shape_coverage_incomplete graph_replay_count_mismatch graph_evidence_incomplete graph_evidence_unavailable graph_exit_publication_ambiguous",
		"The graph evidence is unusable, which is not held against the bundle.", askIfHeld},
	{"resident_evidence_unavailable qualification_plan qualification_runner raw_speed_evidence outer_session_process candidate_worker oci_backend",
		"The evaluation broke down, which is not held against the bundle.", askIfHeld},
	{"qualification_requeue qualification_bisect screen_retry screen_held arena_screen_capacity_hold arena_qualification_capacity_hold " +
		"remote_qualification_hold systemic_release_cap",
		"The validator is retrying or holding for reasons of its own.", askIfHeld},
	{"hold_released", "An operator has released the hold.", "Wait; evaluation resumes."},
}
