from concurrent.futures import ThreadPoolExecutor


def test_concurrent_ensure_key_creates_one_key(store):
    with ThreadPoolExecutor(4) as executor:
        (key,) = filter(None, executor.map(lambda _: store.api_keys.ensure_key(), range(4)))
    assert store.api_keys.is_valid_key(key)


def test_revoke_other_keys(store):
    old_key, new_key = store.api_keys.create_key(), store.api_keys.create_key()
    assert store.api_keys.is_valid_key(old_key)
    store.api_keys.revoke_other_keys(new_key)
    assert store.api_keys.is_valid_key(new_key) and not store.api_keys.is_valid_key(old_key)
