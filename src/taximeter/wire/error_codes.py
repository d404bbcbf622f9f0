"""What providers' error codes mean. A test compares these tables with the types of the installed SDKs."""

from taximeter.wire.shapes import FaultKind

# These are broad, so the message still decides. Inside a 200 they have no status of their own.
STATUS_OF_TYPE = {
    "invalid_request_error": 400,
    "ValidationException": 400,
    "authentication_error": 401,
    "permission_error": 403,
    "AccessDeniedException": 403,
    "not_found_error": 404,
    "timeout_error": 408,
    "ModelTimeoutException": 408,
    "conflict_error": 409,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
    "ThrottlingException": 429,
    "ModelNotReadyException": 429,
    "api_error": 500,
    "server_error": 500,
    "internal_server_error": 500,
    "InternalServerException": 500,
    "service_unavailable_error": 503,
    "ServiceUnavailableException": 503,
    "vector_store_timeout": 504,
    "overloaded_error": 529,
    "server_is_overloaded": 529,
}

# These decide, whatever the status. `credentials` covers all that is wrong with an account and not with one request.
_CODES: dict[FaultKind, str] = {
    "quota": """
        billing_error billing_hard_limit_reached billing_not_active insufficient_quota
        contract_spend_limit_reached enforced_spend_limit_reached
        linked_organization_billing_unavailable linked_organization_spend_limit_reached
    """,
    "credentials": """
        invalid_api_key invalid_grant invalid_subject_token incorrect_hostname data_residency_mismatch
        API_KEY_INVALID ExpiredTokenException UnrecognizedClientException
        claude_code_key_creator_not_member claude_code_version_too_old
        cmek_key_disabled cmek_key_network_blocked cmek_not_approved
        inference_geo_required linked_billing_required organization_on_hold organization_type_not_supported
        parent_organization_required sandbox_egress_restricted
    """,
    "unknown_model": "model_not_found model_decommissioned invalid_model DeploymentNotFound",
    "transient": """
        cmek_context_unavailable cmek_key_unreachable ramp_limit_exceeded storage_not_ready
        ModelErrorException ModelStreamErrorException ServiceQuotaExceededException
    """,
    "request": """
        organization_media_urls_disabled organization_url_fetch_disabled workspace_human_review_disabled
        request_body_encoding_invalid request_body_encoding_unsupported request_body_too_large_after_decoding
        request_json_values_limit_exceeded unsupported_charset skill_name_taken
        memory_path_conflict_error memory_precondition_failed_error
        bio_policy content_filter content_policy_violation invalid_prompt misalignment_policy_violation
        empty_image_file failed_to_download_image image_content_policy_violation image_file_not_found
        image_file_too_large image_parse_error image_too_large image_too_small invalid_base64_image invalid_image
        invalid_image_format invalid_image_mode invalid_image_url unsupported_image_media_type
    """,
}
KIND_OF_CODE = {code: kind for kind, codes in _CODES.items() for code in codes.split()}
