- insert:
    - id: deepseek
      name: llm-route
      config:
        label: DeepSeek
        dialect: deepseek
        baseUrl: { $env: DEEPSEEK_BASE_URL, default: "https://api.deepseek.com" }
        credential: DEEPSEEK_API_KEY
        priority: 10
        model: deepseek-flash
        defaults:
          contextWindow: 1000000
          maxOutputTokens: 128000
          efforts: ["off", low, high, max]
          effort: high
        models:
          deepseek-flash: { images: true }
          deepseek-v4-pro: {}
