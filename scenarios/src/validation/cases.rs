//! duroxide's validation functions, by name.

use duroxide::provider_validation::{self as suite, ProviderFactory, long_polling};

use super::{Case, Needs};

macro_rules! cases {
    ($needs:expr; $($module:ident: $($name:ident),+;)+) => {
        &[$($(Case {
            name: stringify!($name),
            needs: $needs,
            run: |factory| Box::pin(suite::$module::$name(factory)),
        },)+)+]
    };
}

/// Those that take a provider and not a factory.
macro_rules! polling {
    ($needs:expr, $name:ident $(, $threshold:ident)?) => {
        Case {
            name: stringify!($name),
            needs: $needs,
            run: |factory| Box::pin(async {
                long_polling::$name(&*factory.create_provider().await $(, factory.$threshold())?).await;
            }),
        }
    };
}

pub(super) fn all() -> impl Iterator<Item = &'static Case> {
    GENERAL.iter().chain(ADMIN).chain(WITH_ARGUMENTS)
}

const WITH_ARGUMENTS: &[Case] = &[
    polling!(Needs::Nothing, test_fetch_respects_timeout_upper_bound),
    polling!(Needs::LongPolling, test_long_poll_waits_for_timeout),
    polling!(Needs::LongPolling, test_long_poll_work_item_waits_for_timeout),
    polling!(Needs::ShortPolling, test_short_poll_returns_immediately, short_poll_threshold),
    polling!(Needs::ShortPolling, test_short_poll_work_item_returns_immediately, short_poll_threshold),
    Case {
        name: "test_continue_as_new_transition_delivery",
        needs: Needs::Nothing,
        run: |factory| {
            Box::pin(async {
                // The releases on either side of a change in how queues replay.
                for stamp in ["0.1.30", "0.1.31"] {
                    suite::race_replay::test_continue_as_new_transition_delivery(factory, stamp).await;
                }
            })
        },
    },
];

const GENERAL: &[Case] = cases! {
    Needs::Nothing;
    atomicity: test_atomicity_failure_rollback, test_multi_operation_atomic_ack,
        test_lock_released_only_on_successful_ack, test_concurrent_ack_prevention;
    cancellation: test_fetch_returns_running_state_for_active_orchestration,
        test_fetch_returns_terminal_state_when_orchestration_completed,
        test_fetch_returns_terminal_state_when_orchestration_failed,
        test_fetch_returns_terminal_state_when_orchestration_continued_as_new,
        test_fetch_returns_missing_state_when_instance_deleted,
        test_renew_returns_running_when_orchestration_active,
        test_renew_returns_terminal_when_orchestration_completed,
        test_renew_returns_missing_when_instance_deleted, test_ack_work_item_none_deletes_without_enqueue,
        test_cancelled_activities_deleted_from_worker_queue, test_ack_work_item_fails_when_entry_deleted,
        test_renew_fails_when_entry_deleted, test_cancelling_nonexistent_activities_is_idempotent,
        test_batch_cancellation_deletes_multiple_activities,
        test_same_activity_in_worker_items_and_cancelled_is_noop;
    capability_filtering: test_fetch_with_filter_none_returns_any_item,
        test_fetch_with_compatible_filter_returns_item,
        test_fetch_with_incompatible_filter_skips_item,
        test_fetch_filter_skips_incompatible_selects_compatible,
        test_fetch_filter_does_not_lock_skipped_instances,
        test_fetch_filter_null_pinned_version_always_compatible,
        test_fetch_filter_boundary_versions, test_pinned_version_stored_via_ack_metadata,
        test_pinned_version_immutable_across_ack_cycles,
        test_continue_as_new_execution_gets_own_pinned_version,
        test_filter_with_empty_supported_versions_returns_nothing,
        test_concurrent_filtered_fetch_no_double_lock,
        test_ack_stores_pinned_version_via_metadata_update,
        test_provider_updates_pinned_version_when_told,
        test_fetch_corrupted_history_filtered_vs_unfiltered,
        test_fetch_deserialization_error_increments_attempt_count,
        test_fetch_deserialization_error_eventually_reaches_poison,
        test_fetch_filter_applied_before_history_deserialization,
        test_fetch_single_range_only_uses_first_range;
    custom_status: test_custom_status_set, test_custom_status_clear, test_custom_status_none_preserves,
        test_custom_status_version_increments, test_custom_status_polling_no_change,
        test_custom_status_nonexistent_instance, test_custom_status_default_on_new_instance;
    error_handling: test_invalid_lock_token_on_ack, test_duplicate_event_id_rejection, test_missing_instance_metadata,
        test_corrupted_serialization_data, test_lock_expiration_during_ack,
        test_read_corrupted_history_returns_error,
        test_read_with_execution_corrupted_history_returns_error;
    instance_creation: test_instance_creation_via_metadata, test_no_instance_creation_on_enqueue,
        test_null_version_handling, test_sub_orchestration_instance_creation;
    instance_locking: test_exclusive_instance_lock, test_lock_token_uniqueness, test_invalid_lock_token_rejection,
        test_concurrent_instance_fetching, test_completions_arriving_during_lock_blocked,
        test_cross_instance_lock_isolation, test_message_tagging_during_lock,
        test_ack_only_affects_locked_messages, test_multi_threaded_lock_contention,
        test_multi_threaded_no_duplicate_processing, test_multi_threaded_lock_expiration_recovery;
    kv_store: test_kv_set_and_get, test_kv_overwrite, test_kv_clear_single, test_kv_clear_all,
        test_kv_get_nonexistent, test_kv_snapshot_in_fetch, test_kv_snapshot_after_clear_single,
        test_kv_snapshot_after_clear_all, test_kv_cross_execution_overwrite,
        test_kv_cross_execution_remove_readd, test_kv_instance_isolation, test_kv_clear_nonexistent_key,
        test_kv_get_unknown_instance, test_kv_set_after_clear, test_kv_empty_value, test_kv_large_value,
        test_kv_special_chars_in_key, test_kv_snapshot_empty, test_kv_snapshot_cross_execution,
        test_kv_clear_isolation, test_kv_delta_snapshot_excludes_current_execution,
        test_kv_delta_snapshot_includes_completed_execution, test_kv_delta_client_reads_merged,
        test_kv_delta_tombstone_overrides_store, test_kv_delta_clear_all_tombstones_store,
        test_kv_delta_merged_on_completion, test_kv_delta_merged_on_can;
    lock_expiration: test_lock_expires_after_timeout, test_abandon_releases_lock_immediately,
        test_lock_renewal_on_ack, test_concurrent_lock_attempts_respect_expiration,
        test_worker_lock_renewal_success, test_worker_lock_renewal_invalid_token,
        test_worker_lock_renewal_after_expiration, test_worker_lock_renewal_extends_timeout,
        test_worker_lock_renewal_after_ack, test_abandon_work_item_releases_lock,
        test_abandon_work_item_with_delay, test_worker_ack_fails_after_lock_expiry,
        test_orchestration_lock_renewal_after_expiration;
    management: test_get_instance_stats_nonexistent, test_get_instance_stats_history, test_get_instance_stats_kv,
        test_get_instance_stats_carry_forward, test_get_instance_stats_kv_delta_only,
        test_get_instance_stats_kv_merged;
    multi_execution: test_execution_isolation, test_latest_execution_detection, test_execution_id_sequencing,
        test_continue_as_new_creates_new_execution, test_execution_history_persistence;
    poison_message: orchestration_ignore_attempt_preserves_hidden_start,
        orchestration_delayed_abandon_preserves_unlocked_rows, orchestration_attempt_count_starts_at_one,
        orchestration_attempt_count_increments_on_refetch, worker_attempt_count_starts_at_one,
        worker_attempt_count_increments_on_lock_expiry, attempt_count_is_per_message,
        abandon_work_item_ignore_attempt_decrements, abandon_orchestration_item_ignore_attempt_decrements,
        ignore_attempt_never_goes_negative, max_attempt_count_across_message_batch;
    queue_semantics: test_worker_queue_fifo_ordering, test_worker_peek_lock_semantics, test_worker_ack_atomicity,
        test_timer_delayed_visibility, test_lost_lock_token_handling,
        test_worker_item_immediate_visibility, test_worker_delayed_visibility_skips_future_items,
        test_orphan_queue_messages_dropped;
    race_replay: test_duplicate_start_preserves_pinned_handler, test_continue_as_new_unregistered_backoff,
        test_continue_as_new_poisoned_successor_is_own_execution, test_continue_as_new_duplicate_start,
        test_queue_race_cancellation_replay, test_continue_as_new_queue_race_replay,
        test_queue_replay_version_stamp_roundtrip, test_positional_wait_race_replay,
        test_legacy_queue_race_decision_preserved;
    sessions: test_non_session_items_fetchable_by_any_worker, test_session_item_claimable_when_no_session,
        test_session_affinity_same_worker, test_session_affinity_blocks_other_worker,
        test_different_sessions_different_workers, test_mixed_session_and_non_session_items,
        test_session_claimable_after_lock_expiry, test_none_session_skips_session_items,
        test_some_session_returns_all_items, test_renew_session_lock_active, test_renew_session_lock_skips_idle,
        test_renew_session_lock_no_sessions, test_cleanup_removes_expired_no_items,
        test_cleanup_keeps_sessions_with_pending_items, test_cleanup_keeps_active_sessions,
        test_ack_updates_session_last_activity, test_renew_work_item_updates_session_last_activity,
        test_session_items_processed_in_order, test_non_session_items_returned_with_session_config,
        test_shared_worker_id_any_caller_can_fetch_owned_session, test_concurrent_session_claim_only_one_wins,
        test_session_takeover_after_lock_expiry, test_cleanup_then_new_item_recreates_session,
        test_abandoned_session_item_retryable, test_abandoned_session_item_ignore_attempt,
        test_renew_session_lock_after_expiry_returns_zero, test_original_worker_reclaims_expired_session,
        test_activity_lock_expires_session_lock_valid_same_worker_refetches,
        test_session_lock_expires_new_owner_gets_redelivery, test_session_lock_expires_same_worker_reacquires,
        test_both_locks_expire_different_worker_claims,
        test_session_lock_expires_activity_lock_valid_ack_succeeds,
        test_session_lock_renewal_extends_past_original_timeout;
    tag_filtering: test_default_only_fetches_untagged, test_tags_fetches_only_matching,
        test_default_and_fetches_untagged_and_matching, test_none_filter_returns_nothing,
        test_multi_tag_filter, test_tag_round_trip_preservation, test_any_filter_fetches_everything,
        test_tag_survives_abandon_and_refetch, test_multi_runtime_tag_isolation,
        test_tag_preserved_through_ack_orchestration_item;
};

const ADMIN: &[Case] = cases! {
    Needs::Admin;
    bulk_deletion: test_delete_instance_bulk_filter_combinations, test_delete_instance_bulk_safety_and_limits,
        test_delete_instance_bulk_completed_before_filter, test_delete_instance_bulk_cascades_to_children;
    cancellation: test_orphan_activity_after_instance_force_deletion;
    capability_filtering: test_ack_appends_event_to_corrupted_history;
    deletion: test_delete_terminal_instances, test_delete_running_rejected_force_succeeds,
        test_delete_nonexistent_instance, test_delete_cleans_queues_and_locks, test_cascade_delete_hierarchy,
        test_force_delete_prevents_ack_recreation, test_list_children, test_delete_get_parent_id,
        test_delete_get_instance_tree, test_delete_instances_atomic, test_delete_instances_atomic_force,
        test_delete_instances_atomic_orphan_detection, test_stale_activity_after_delete_recreate;
    kv_store: test_kv_execution_id_tracking, test_kv_prune_preserves_overwritten, test_kv_prune_preserves_all_keys,
        test_kv_delete_instance_cascades, test_kv_prune_current_execution_protected,
        test_kv_delete_instance_with_children, test_kv_delta_delete_instance_cascades,
        test_kv_delta_prune_untouched_key_survives;
    management: test_list_instances, test_list_instances_by_status, test_list_executions, test_get_instance_info,
        test_get_execution_info, test_get_system_metrics, test_get_queue_depths;
    prune: test_prune_options_combinations, test_prune_safety, test_prune_bulk,
        test_prune_bulk_includes_running_instances;
};
