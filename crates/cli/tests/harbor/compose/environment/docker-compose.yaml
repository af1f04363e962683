services:
  main:
    depends_on:
      word_store:
        condition: service_healthy
    volumes:
      - shared:/shared

  seed:
    image: localhost/loopyard-test:1
    entrypoint: [sh, -c, "sleep 1; echo $$WORD >/shared/word"]
    environment:
      WORD: ${LOOPYARD_TEST_WORD:-hello}
    mem_limit: 128m
    volumes:
      - shared:/shared

  word_store:
    image: localhost/loopyard-test:1
    entrypoint: [python3, -m, http.server, "8000"]
    working_dir: /served
    mem_limit: 128m
    depends_on:
      seed:
        condition: service_completed_successfully
    healthcheck:
      test: [CMD, bash, -c, "echo >/dev/tcp/127.0.0.1/8000"]
      interval: 1s
      retries: 60
    volumes:
      - shared:/served:ro

volumes:
  shared:
